"""What the fitting commands of manijax 0.2 left when stopped. Today's train other networks."""

import json
from pathlib import Path


def _is_of_poses(record: Path) -> bool:
    """Its identity ended in a text. A user's own run may have a folder of the same name."""
    try:
        return isinstance(json.loads(record.read_bytes())["run"]["given"][-1]["exact"], str)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def unfinished_fit(out: Path) -> Path | None:
    """The checkpoint of such a fit in a model's folder."""
    for folder in sorted(out.glob(f"checkpoint-{'[0-9a-f]' * 12}")):
        is_forecasters = (folder / "blend/manijax-checkpoint").is_dir()
        if is_forecasters or any(
            map(_is_of_poses, folder.glob("manijax-checkpoint/*/about/metadata"))
        ):
            return folder
    return None
