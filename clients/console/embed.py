#!/usr/bin/env python3
"""Prints the console's files as the C table that api/console_files.h declares. The build runs it."""

import hashlib
import sys
from pathlib import Path

MEDIA = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def entry(path: Path) -> str:
    content = path.read_bytes()
    name = path.resolve().relative_to(Path(__file__).resolve().parent)
    tag = hashlib.sha256(content).hexdigest()[:16]
    numbers = ",".join(map(str, content))
    return f'{{"{name}", "{MEDIA[path.suffix]}", "\\"{tag}\\"", {len(content)}, (const unsigned char[]){{{numbers}}}}},'


if __name__ == "__main__":
    print('#include "api/console_files.h"\nconst struct console_file console_files[] = {')
    print(*(entry(Path(argument)) for argument in sys.argv[1:]), "{0}};", sep="\n")
