"""The figures by which a person can tell that a file was read rightly."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from manijax._core.text import counted, printable
from manijax.data.trajectories.recording import Recording
from manijax.data.trajectory import GAP, usual_step

# Speeds are taken from no more steps than this.
_STEPS = 50_000


def figures(recording: Recording) -> dict[str, Any]:
    """Counts, times in seconds, speeds and the first pose, as plain JSON."""
    tracks = recording.tracks
    steps = np.concatenate([np.diff(track.times) for track in tracks])
    usual = usual_step(np.cumsum(np.r_[0, steps]))
    gaps = steps[steps > GAP * usual]
    stride = len(steps) // _STEPS + 1
    before = np.concatenate([track.poses[:-1:stride] for track in tracks])
    after = np.concatenate([track.poses[1::stride] for track in tracks])
    seconds = np.concatenate([np.diff(track.times)[::stride] for track in tracks])
    # The chord, since a cosine loses small angles.
    chord = np.linalg.norm(after[:, :3, :3] - before[:, :3, :3], axis=(1, 2))
    turned = np.degrees(2 * np.arcsin(np.minimum(chord / 8**0.5, 1)))
    moved = np.linalg.norm(after[:, :3, 3] - before[:, :3, 3], axis=1)

    def speeds(distance: np.ndarray) -> dict[str, float] | None:
        if not len(distance):
            return None
        return dict(zip(("median", "p99"), np.quantile(distance / seconds, [0.5, 0.99]).tolist()))

    first = tracks[0].poses[0]
    return {
        "poses": sum(map(len, tracks)),
        "tracks": len(tracks),
        "rate_hz": 1 / usual if len(steps) else None,
        "duration_s": float(steps.sum()),
        "gaps": len(gaps),
        "longest_gap_s": float(gaps.max(initial=0)),
        "speed_m_s": speeds(moved) if recording.schema.position.used else None,
        "turn_deg_s": speeds(turned),
        "first": {
            "time": float(tracks[0].times[0]),
            "position": first[:3, 3].tolist(),
            "quaternion_xyzw": Rotation.from_matrix(first[:3, :3]).as_quat(canonical=True).tolist(),
        },
    }


def one_line(recording: Recording) -> str:
    """What would give a misread away: the rate, the duration and the usual speeds."""
    found = figures(recording)
    parts = [counted(found["poses"], "pose")]
    if found["tracks"] > 1:
        parts[0] += f" in {found['tracks']:,} tracks"
    if found["rate_hz"]:
        parts.append(f"{found['duration_s']:,.1f} s at {found['rate_hz']:.4g} Hz")
        parts.append(counted(found["gaps"], "gap"))
        moving = found["speed_m_s"] and f"{found['speed_m_s']['median']:.3g} m/s"
        parts.append(
            f"usually {found['turn_deg_s']['median']:.3g}°/s and {moving or 'no position'}"
        )
    for noun, said in (("repair", recording.report.repairs), ("doubt", recording.report.doubts)):
        parts += [counted(len(said), noun)] if said else []
    return printable(f"{recording.header.source}: {', '.join(parts)}")
