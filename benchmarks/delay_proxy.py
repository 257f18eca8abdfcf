"""A loopback proxy that makes a Unix socket seem far away, by holding back each of its replies.

python -m benchmarks.delay_proxy PORT SOCKET SECONDS
"""

import asyncio
import selectors
import sys
from collections import deque
from contextlib import closing, suppress
from functools import partial


async def forward(reader, writer, delay):
    """Each piece waits from its own arrival, so that a long reply is delayed only once."""
    loop, pieces = asyncio.get_running_loop(), deque()
    with closing(writer), suppress(ConnectionError):
        while piece := await reader.read(2**16):
            pieces.append(piece)
            loop.call_later(delay, lambda: writer.write(pieces.popleft()))
        await asyncio.sleep(delay)


async def relay(path, delay, from_client, to_client):
    from_server, to_server = await asyncio.open_unix_connection(path)
    await asyncio.gather(forward(from_client, to_server, 0), forward(from_server, to_client, delay))


async def main(port, path, delay):
    server = await asyncio.start_server(partial(relay, path, delay), "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    # epoll would round each wait up to a whole millisecond.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    loop.run_until_complete(main(int(sys.argv[1]), sys.argv[2], float(sys.argv[3])))
