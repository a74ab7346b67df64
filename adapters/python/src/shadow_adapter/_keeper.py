"""A script that runs its arguments as a command, and stops it when stdin closes.

The system closes the pipe however its owner dies, which no handler in the owner can promise.
"""

import os
import signal
import subprocess
import sys
import threading


def main() -> int:
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def stop_when_abandoned() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.terminate()

    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    threading.Thread(target=stop_when_abandoned, daemon=True).start()
    code = server.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
