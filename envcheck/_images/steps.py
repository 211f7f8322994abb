"""The steps in an image's history, in words that are safe to print."""

import os
import re

from envcheck._images.shell import commands
from envcheck._secrets import excerpt

_MOST_PROGRAMS = 4


def step_label(step: str) -> str:
    """Any argument of a RUN line may be a secret, so only its programs are named."""
    text = step.removesuffix("# buildkit").removeprefix("RUN ").strip()
    if copied := re.match(r"(?:/bin/sh -c #\(nop\) +)?((?:COPY|ADD|WORKDIR) [^<\n]*)", text):
        return excerpt(" ".join(copied[1].split()), 80)
    # The values of build arguments follow `|2`, with no quotes to tell where they end.
    if text.startswith("|") or not step.startswith(("RUN ", "/bin/")):
        return ""
    first_line = re.sub(r"^/bin/\w+ (?:-\w+ (?:pipefail )?)+", "", text).replace("\\\n", " ").partition("\n")[0]
    programs = (words[0] for words, _ in commands(first_line, "/") if re.fullmatch(r"[\w./+-]{1,60}", words[0]))
    names = [name for name in dict.fromkeys(map(os.path.basename, programs)) if name != "set"]
    return f"RUN {', '.join(names[:_MOST_PROGRAMS])}".strip()
