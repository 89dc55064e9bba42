"""Models named `hf:owner/name[@revision]`. The hub is asked once, and only in a child process."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from translator_server.errors import LoadError
from translator_server.loading import disk_budget, disk_cache, progress
from translator_server.loading.child import isolated
from translator_server.loading.retries import TransientError, is_transient, with_retries
from translator_server.weights.folder import WEIGHT_FILES, shards

PREFIX = "hf:"
TIMEOUT_SECONDS = 10
_LICENCE_TAG = "license:"
# Matches hf:google-t5/t5-small and hf:t5-small@v1. Its groups are the name and the revision.
_REFERENCE = re.compile(r"hf:((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\S+))?")
# Matches configs and tokenizer files, such as config.json, vocab.json and source.spm.
# SMaLL-100 is recognised by the name of its tokenizer's code, which is never run.
_SMALL_FILE = re.compile(
    r"[\w.-]*((config|token|vocab|merges|vmap)[\w-]*\.(json|txt)|\.spm|\.model)"
    r"|tokenization_small100\.py"
)


class _Listing(NamedTuple):
    commit: str
    names: list[str]
    licence: str | None = None


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str

    @classmethod
    def parse(cls, reference: str) -> "Repository":
        found = _REFERENCE.fullmatch(reference)
        if not found:
            raise LoadError(f"'{reference}' names no hub model. Write hf:owner/name[@revision].")
        return cls(found[1], found[2] or "main")

    @property
    def entry(self) -> Path:
        """Where the small files are in the cache, or would be."""
        return disk_cache.entry_for(self.name, [self.revision])

    def is_described(self) -> bool:
        """Whether `description` needs no network."""
        return disk_cache.find(self.name, [self.revision]) is not None

    def description(self) -> Path:
        """Return the cache entry of the small files. It also pins the revision to a commit."""
        return disk_cache.cached(
            self.name, [self.revision], lambda to: isolated(self._describe, to)
        )

    def describe_again(self) -> bool:
        """Fetch the small files past the client's cache, and return whether they have changed."""
        with tempfile.TemporaryDirectory() as empty:
            return disk_cache.rebuild(self.entry, lambda to: isolated(self._describe, to, empty))

    def commit(self) -> str:
        return (self.description() / "commit").read_text(encoding="ascii")

    def licence(self) -> str | None:
        """Return the licence of the model's card. Version 0.1.0 did not record it."""
        path = self.description() / "licence"
        return path.read_text(encoding="utf-8") if path.is_file() else None

    def cache_entries(self) -> list[Path]:
        """Return the entries of the small files and of `whole`. This downloads nothing."""
        if not self.is_described():
            return [self.entry, *disk_cache.entries_under(f"{self.name}-whole")]
        return [self.entry, disk_cache.entry_for(f"{self.name}-whole", [self.commit()])]

    def whole(self) -> Path:
        """Return a cache entry that also has the weights, for an engine that opens them as such."""
        return disk_cache.cached(
            f"{self.name}-whole", [self.commit()], lambda to: isolated(self._copy, to)
        )

    def download_weights(self) -> list[Path]:
        """Download the files of weights into one folder of the hub client's cache."""
        commit, names, _ = self._listing(self.commit())
        with progress.reporting(PREFIX + self.name) as bar_class:
            name = next(name for name in WEIGHT_FILES if name in names)
            first = self._download(name, commit, bar_class)
            return [first, *(self._download(shard, commit, bar_class) for shard in shards(first))]

    def _describe(self, folder: Path, client_cache: str | None = None) -> None:
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

        disable_progress_bars()
        commit, names, licence = self._listing(self.revision)
        for name in filter(_SMALL_FILE.fullmatch, names):
            shutil.copyfile(self._download(name, commit, client_cache=client_cache), folder / name)
        (folder / "commit").write_text(commit, encoding="ascii")
        if licence:
            (folder / "licence").write_text(licence, encoding="utf-8")

    def _copy(self, folder: Path) -> None:
        ignored = shutil.ignore_patterns(disk_cache.MANIFEST, disk_cache.CHECKSUMS)
        shutil.copytree(self.description(), folder, dirs_exist_ok=True, ignore=ignored)
        for file in self.download_weights():
            try:
                os.link(file.resolve(), folder / file.name)
            except OSError:
                shutil.copyfile(file, folder / file.name)

    def _listing(self, revision: str) -> _Listing:
        """Return the commit and its files' names, from the hub or else from an earlier download."""
        import huggingface_hub as hub

        try:
            info = with_retries(lambda: self._ask(revision), "the hub's description")
        except Exception as error:  # Its HTTP library's errors share no other base.
            for name in WEIGHT_FILES:
                found = hub.try_to_load_from_cache(self.name, name, revision=revision)
                if isinstance(found, str):
                    snapshot = Path(found).parent
                    return _Listing(snapshot.name, [file.name for file in snapshot.iterdir()])
            raise self._failure(error) from error
        names = [file.rfilename for file in info.siblings or ()]
        if set(names).isdisjoint(WEIGHT_FILES):
            raise LoadError(
                f"hf:{self.name} holds no safetensors, PyTorch or CTranslate2 weights. "
                "Choose a repository that does."
            )
        if info.sha != revision and "config.json" in names:
            # Only a download by the revision's name records its commit, for use without a network.
            self._download("config.json", revision)
        return _Listing(
            info.sha or revision, names, licence_in(info.tags or (), info.card_data or {})
        )

    def _ask(self, revision: str) -> Any:
        """The hub's client repeats only downloads by itself, and not calls of the API."""
        from huggingface_hub import model_info

        try:
            return model_info(self.name, revision=revision, timeout=TIMEOUT_SECONDS)
        except Exception as error:
            if not is_transient(status := _http_status(error)):
                raise
            retry_after = _response(error).headers.get("Retry-After")
            raise TransientError(f"the hub answers HTTP {status}", retry_after) from error

    def _download(
        self, name: str, revision: str, bar_class: Any = None, client_cache: str | None = None
    ) -> Path:
        import huggingface_hub as hub

        try:
            path = hub.hf_hub_download(
                self.name,
                name,
                revision=revision,
                cache_dir=client_cache or disk_budget.hub_cache(self.entry),
                tqdm_class=bar_class,
            )
        except Exception as error:
            raise self._failure(error) from error
        return Path(path)

    def _failure(self, error: Exception) -> LoadError:
        status = _http_status(error)
        if is_transient(status):
            return LoadError(
                f"The hub is busy or out of order: it answers HTTP {status} for hf:{self.name}, "
                "also after retries. Try again in a few minutes."
                + (" With HF_TOKEN set, it allows more requests." if status == 429 else "")
            )
        if status in (401, 403, 404):
            return LoadError(
                f"The hub does not give out {self.name}@{self.revision} (HTTP {status}). "
                "Check the name and the revision; for a private or gated model, set HF_TOKEN."
            )
        if isinstance(error, OSError) and error.errno in (*disk_cache.DISK_IS_FULL, errno.EACCES):
            return LoadError(
                f"Cannot save the download of hf:{self.name}: {error}. "
                "Make room, or set HF_HOME to a writable folder."
            )
        return LoadError(
            f"hf:{self.name} is not downloaded yet, and the Hugging Face hub cannot be reached "
            f"({type(error).__name__}). Connect to the network once and run 'translator-server "
            f"pull'; or run that on another machine and copy its cache to {disk_cache.root()}; "
            "or set 'model' to a local folder."
        )


def needs_download(weights: str) -> bool:
    return weights.startswith(PREFIX) and not Repository.parse(weights).is_described()


def is_offline() -> bool:
    """The hub's client reads this variable in the same way, but is slow to import."""
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def licence_in(tags: Iterable[str], card: Any) -> str | None:
    """Read the licence from what the hub says of a model. Several are joined by commas."""
    stated = card.get("license") or [
        tag.removeprefix(_LICENCE_TAG) for tag in tags if tag.startswith(_LICENCE_TAG)
    ]
    return (stated if isinstance(stated, str) else ", ".join(stated)).lower() or None


def _http_status(error: BaseException) -> int | None:
    """Return the status of the answer that caused an error, if there was an answer."""
    return getattr(_response(error), "status_code", None)


def _response(error: BaseException | None) -> Any:
    while error is not None and getattr(error, "response", None) is None:
        error = error.__cause__
    return getattr(error, "response", None)
