"""A result's images as a provider's own content blocks."""

import base64
from collections.abc import Mapping

from portal.base.jsontext import JsonObject
from portal.logic.calls.results import detect_mime_type

# A provider refuses the whole request over one image that it cannot take. The size of one image is
# Anthropic's limit, and the total leaves room in Gemini's 20 MB. Both are lengths of base64.
MAX_IMAGES = 20
MAX_IMAGE_LENGTH = 5_000_000
MAX_TOTAL_LENGTH = 15_000_000
_COMMON_TYPES = ("image/png", "image/jpeg", "image/webp")
# Chat Completions takes only text in a tool's message.
IMAGE_TYPES = {
    "anthropic": (*_COMMON_TYPES, "image/gif"),
    "openai-responses": (*_COMMON_TYPES, "image/gif"),
    "gemini": _COMMON_TYPES,
}


class InlineImages:
    """Collects the images of one message. `stored` has the bytes of a call's images, by id."""

    def __init__(self, provider: str, stored: Mapping[str, bytes]) -> None:
        self._provider, self.stored, self._length = provider, stored, 0
        self.blocks: list[JsonObject] = []

    def attach(self, data: bytes) -> str | None:
        """Returns what stands for the image in the text, or None if the provider cannot take it."""
        mime_type = detect_mime_type("image", data)
        if mime_type not in IMAGE_TYPES.get(self._provider, ()) or len(self.blocks) >= MAX_IMAGES:
            return None
        encoded = base64.b64encode(data).decode()
        if len(encoded) > min(MAX_IMAGE_LENGTH, MAX_TOTAL_LENGTH - self._length):
            return None
        self._length += len(encoded)
        self.blocks.append(self._block(mime_type, encoded))
        return f"[image {len(self.blocks)}, attached]"

    def _block(self, mime_type: str, encoded: str) -> JsonObject:
        if self._provider == "anthropic":
            source = {"type": "base64", "media_type": mime_type, "data": encoded}
            return {"type": "image", "source": source}
        if self._provider == "gemini":
            return {"inlineData": {"mimeType": mime_type, "data": encoded}}
        return {"type": "input_image", "image_url": f"data:{mime_type};base64,{encoded}"}
