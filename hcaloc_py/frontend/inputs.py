"""Sort the files that a user gives into recordings."""

from collections.abc import Sequence
from pathlib import Path

from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import Audio, SoundFile
from hcaloc_py.frontend import spectra
from hcaloc_py.frontend.recording import SoundRecording
from hcaloc_py.kaldi.archives import read_pairs

Recording = SoundRecording | spectra.SpectraRecording


def open_recordings(paths: Sequence[Path], config: Config) -> dict[str, Recording]:
    """Sound files make one recording, whose name is empty. Each line of a wav.scp is one, named by its key."""
    if not paths:
        raise HcalocError("no recording was given.")
    for path in paths:
        if not path.is_file():
            raise HcalocError(f"{path}: there is no such file. Check the path.")
    needed = max(config.recording.channels or [config.array.count])
    mapped = config.recording.channels is not None
    apart = [path for path in paths if path.suffix.lower() in (".scp", *spectra.SUFFIXES)]
    if not apart:
        return {"": SoundRecording(Audio.of(paths, needed, mapped), config)}
    if len(paths) > 1:
        raise HcalocError(f"{apart[0]} cannot be joined to other files. Give it alone.")
    if paths[0].suffix.lower() != ".scp":
        return {"": spectra.SpectraRecording(paths[0], config)}
    listed = _read_wav_scp(paths[0])
    if len(listed) >= needed and all(SoundFile.checked(path).channels == 1 for path in listed.values()):
        return {"": SoundRecording(Audio.of(list(listed.values()), needed, mapped), config)}
    return {key: SoundRecording(Audio.of([path], needed, mapped), config) for key, path in listed.items()}


def _read_wav_scp(scp: Path) -> dict[str, Path]:
    listed = {}
    for key, name in read_pairs(scp).items():
        if name.endswith("|"):
            raise HcalocError(f"{scp}: {key} is a command, and commands are not run. Write its output to a file.")
        # As in Kaldi, a relative path is from the current folder. Failing that, it is from the scp's.
        listed[key] = Path(name) if Path(name).is_file() else scp.parent / name
        if not listed[key].is_file():
            raise HcalocError(f"{scp}: {key} is {name}, and there is no such file. Mend the path.")
    if not listed:
        raise HcalocError(f"{scp} is empty. Give a key and a sound file on each line.")
    return listed
