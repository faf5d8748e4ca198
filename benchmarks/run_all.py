"""Runs the commands in docs/benchmarks.md, and puts what each prints in place of the tables below it."""

import re
import subprocess
import sys
from pathlib import Path

from common import arguments

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/benchmarks.md"
SECTION = re.compile(r"^`python (benchmarks/[^`]+)`\n.*?<!-- end -->", re.DOTALL | re.MULTILINE)

if __name__ == "__main__":
    options = arguments(__doc__, only={"nargs": "*", "default": [""], "help": "commands that contain one of these"})
    for command in SECTION.findall(PAGE.read_text("utf-8")):
        if any(part in command for part in options.only):
            print(command, file=sys.stderr)
            words = [str(options.data.resolve()) if word == "DATA" else word for word in command.split()]
            output = subprocess.check_output([sys.executable, *words], cwd=ROOT, encoding="utf-8")
            section = f"`python {command}`\n{output.rstrip()}\n\n<!-- end -->"
            page = SECTION.sub(
                lambda old, c=command, new=section: new if old[1] == c else old[0], PAGE.read_text("utf-8")
            )
            PAGE.write_text(page, "utf-8")
