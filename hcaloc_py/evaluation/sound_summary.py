"""What `hcaloc inspect` says of sound files."""

from collections.abc import Iterator
from pathlib import Path

import soundfile

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile, open_sound
from hcaloc_py.formats.stamps import stamps_of
from hcaloc_py.kaldi.archives import read_pairs

_SUFFIXES = {f".{name.lower()}" for name in (*soundfile.available_formats(), "aif", "sio")}


def sounds_in(path: Path) -> list[SoundFile]:
    """The file itself, or those of a wav.scp. Nothing if it holds features."""
    if path.is_dir() and not (path / "feats.scp").exists():
        path /= "wav.scp"
    if not path.is_file() or path.suffix == ".ark":
        return []
    if path.suffix.lower() != ".scp":
        file = open_sound(path)
        return [file] if (file.kind and not file.kind.startswith("MAT")) or path.suffix.lower() in _SUFFIXES else []
    if not any(Path(name).suffix.lower() in _SUFFIXES for name in read_pairs(path).values()):
        return []
    from hcaloc_py.frontend.inputs import read_wav_scp

    return list(map(open_sound, read_wav_scp(path).values()))


def describe_sounds(files: list[SoundFile]) -> Iterator[str]:
    """The lines to print. Faults are raised after the good files are described."""
    for file, stamp in zip(files, stamps_of(files)):
        if file.fault:
            continue
        yield f"sound file  {file.path}"
        yield f"format      {file.kind}"
        yield f"channels    {file.channels}"
        yield f"rate        {f'{file.rate_hz:g} Hz' if file.rate_hz else 'not stated'}"
        yield f"length      {file.samples} samples" + (f", {file.duration_s:.3f} s" if file.rate_hz else "")
        if stamp and not stamp.cycle:
            time = stamp.time.isoformat().replace("+00:00", "Z")
            yield f"start       {time}, by its {'name' if stamp.text else 'header'}"
        else:
            yield "start       not known"
        if file.note:
            yield f"note        {file.note}"
        yield ""
    if faults := [file.fault for file in files if file.fault]:
        raise HcalocError("\n  ".join(faults))
    yield "This is a recording, not Kaldi's features. `hcaloc locate` finds the source in it."
