"""A command's model: opening one of a given kind, and fitting one into a folder."""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from manijax._core import files
from manijax._core.errors import option
from manijax._core.progress import doing

if TYPE_CHECKING:
    from manijax.train import History

Model = TypeVar("Model")
# The words of the command that is running.
command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())


@doing("loading the model")
def load_as(kind: type[Model], path: Path, command: str) -> Model:
    """``command`` is the one that makes such a model."""
    from manijax import load

    model = load(path)
    if not isinstance(model, kind):
        raise ValueError(f"{path}: holds a {type(model).__name__}, not a model from `{command}`")
    return model


@dataclass(frozen=True)
class _Unfinished:
    """The checkpoint of a fit, with a record that shows that a command made it.

    A fit that is interrupted saves its best model so far, unless a finished one is there, and
    stamps the record. The same command may then replace that model without ``--overwrite``.
    """

    folder: Path

    @property
    def record(self) -> Path:
        return self.folder / "made-by-manijax"

    def _stamp(self) -> bytes:
        """Of this command and the model beside the checkpoint."""
        from manijax.store.folder import checksum_of

        words = [word for word in command_line.get() if word != "--overwrite"]
        text = json.dumps([words, checksum_of(self.folder.parent)])
        return hashlib.sha256(text.encode()).hexdigest().encode()

    def stamp(self) -> None:
        with files.replacing(self.record) as file:
            file.write(self._stamp())

    def is_stamped(self) -> bool:
        return self.record.exists() and self.record.read_bytes() == self._stamp()

    def begin(self) -> None:
        if self.record.exists():
            return
        if self.folder.exists() and any(self.folder.iterdir()):
            raise FileExistsError(f"{self.folder} is not a fit's checkpoint: name another folder")
        self.folder.mkdir(exist_ok=True)
        self.record.touch()

    def discard_state(self) -> None:
        from manijax.train.checkpoint import OWN_FOLDER

        state = self.folder / OWN_FOLDER
        doomed = files.partial_of(state)
        shutil.rmtree(doomed, ignore_errors=True)
        if state.exists():
            # Renamed first, so that a kill cannot leave half a checkpoint to resume from.
            shutil.rmtree(state.rename(doomed))

    def is_empty(self) -> bool:
        """Whether it has neither a state to resume from nor a stamp."""
        if not self.record.exists():
            return True
        from manijax.train.checkpoint import OWN_FOLDER

        return not self.record.stat().st_size and not any(self.folder.glob(f"{OWN_FOLDER}/*"))

    def remove(self) -> None:
        if not self.record.exists():
            return
        self.discard_state()
        self.record.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.folder.rmdir()


@dataclass(frozen=True)
class ModelFolder:
    """Where a command's model goes. `claim` makes one."""

    path: Path
    overwrite: bool

    @property
    def unfinished(self) -> _Unfinished:
        return _Unfinished(self.path / "checkpoint-manijax")

    def may_replace(self) -> bool:
        return self.overwrite or self.unfinished.is_stamped()

    def _holds_finished_model(self) -> bool:
        from manijax.store.folder import files_of

        return bool(files_of(self.path)) and not self.unfinished.is_stamped()

    def refusal(self, reason: str) -> FileExistsError:
        return FileExistsError(
            f"{self.path} holds an unfinished fit that this one cannot resume ({reason}): "
            f"name another folder, or start again and replace any model with {option('overwrite')}"
        )

    def finish(self, model: Any) -> None:
        """Save the model, and remove what an unfinished fit left."""
        self._save(model)
        self.unfinished.remove()

    def _save(self, model: Any) -> None:
        """If the folder can no longer take it, the model goes to a new temporary one."""
        from manijax import save

        try:
            save(self.path, model, overwrite=self.may_replace())
        except OSError as error:
            spare = tempfile.mkdtemp(prefix="manijax-model-")
            try:
                save(spare, model)
            except OSError:
                Path(spare).rmdir()
                raise error from None
            raise OSError(f"{error}. The model is saved in {spare} instead") from None

    def fit(self, job: Callable[[Path], tuple[Model, "History"]]) -> Model:
        """Run a job that takes a checkpoint's folder, and save its model. A stopped one resumes."""
        unfinished = self.unfinished
        unfinished.begin()
        try:
            model, history = self._resumed(job)
            if history.ended == "interrupted" and self._holds_finished_model():
                print(f"Kept the model in {self.path}. The same command resumes the new fit.")
                raise KeyboardInterrupt
            self._save(model)
        except BaseException:
            if unfinished.is_empty():
                unfinished.remove()
            raise
        if history.ended == "interrupted":
            unfinished.stamp()
            print(f"Saved the best model so far in {self.path}. The same command resumes it.")
            raise KeyboardInterrupt
        unfinished.remove()
        return model

    def _resumed(self, job: Callable[[Path], tuple[Model, "History"]]) -> tuple[Model, "History"]:
        from manijax.train.checkpoint import UnusableCheckpoint

        try:
            return job(self.unfinished.folder)
        except UnusableCheckpoint as error:
            if not self.overwrite:
                raise self.refusal(error.reason) from None
        self.unfinished.discard_state()
        return job(self.unfinished.folder)


@contextlib.contextmanager
def claim(path: Path, overwrite: bool, *, resumes: bool = False) -> Iterator[ModelFolder]:
    """Check that a model may be saved in a folder, and keep other runs out of it meanwhile.

    A command that ``resumes`` goes on with `ModelFolder.fit`, and any other ends with `finish`.
    """
    from manijax.store.folder import CONFIG, check_free
    from manijax.store.migrations.unfinished_fits import unfinished_fit

    folder = ModelFolder(path, overwrite)
    if not overwrite and (earlier := unfinished_fit(path)):
        raise folder.refusal(f"only manijax 0.2 can finish {earlier.name}")
    check_free(path, folder.may_replace())
    with files.locked(path / CONFIG):
        if not (resumes or overwrite or folder.unfinished.is_empty()):
            raise folder.refusal("it is another command's")
        yield folder
