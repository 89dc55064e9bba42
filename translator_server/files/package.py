"""A zip package, such as a docx or an epub. Members that a filter does not change are copied."""

import io
import json
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from translator_server.errors import TooLargeError, UnsupportedFileError
from translator_server.files.encoding import declaring_utf8, decode
from translator_server.files.passes import FilePass, Part
from translator_server.messages import FileWarning

MAX_UNPACKED_BYTES = 512 * 2**20
_ENCRYPTED_FLAG = 1
_CHUNK_CHARACTERS = 2**20


class Package:
    def __init__(self, file: FilePass, data: bytes) -> None:
        self.file = file
        with self._reading():
            self._zip = ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        self.names = self._zip.namelist()
        self._changed: dict[str, bytes] = {}
        self._streamed: dict[str, Iterator[str]] = {}

        # zipfile unpacks no more of a member than its declared size, so these sizes can be trusted.
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                f"{file.name} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB. Split it."
            )
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise encrypted(file.name)
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise file.damaged("it is packed in a way that its format does not allow")
        if len(set(self.names)) < len(members):
            raise file.damaged("two of its members have the same name")

    def require(self, name: str) -> ZipInfo:
        try:
            return self._zip.getinfo(name)
        except KeyError:
            raise self.file.damaged(f"it has no member {name[:100]}") from None

    def read(self, name: str) -> Part:
        """Return a member, with the edits that have been kept."""
        data = self._changed.get(name) or self._unpacked(name)
        text = decode(self.file, data, f"{name} in {self.file.name}")
        return Part(self.file, text, name)

    def stream(self, name: str) -> Iterator[str]:
        """Yield an XML member in chunks. Office formats allow only UTF-8 and UTF-16."""
        member = self.require(name)
        with self._reading(), self._zip.open(member) as packed:
            encoding = json.detect_encoding(packed.read(4))
            packed.seek(0)
            text = io.TextIOWrapper(packed, encoding, newline="")
            try:
                yield from iter(lambda: text.read(_CHUNK_CHARACTERS), "")
            except UnicodeError:
                raise self.file.damaged(f"its member {name[:100]} is not Unicode") from None

    def replace(self, name: str, chunks: Iterator[str]) -> None:
        """Give a member a new text, which is asked for only as the package is written."""
        self._streamed[name] = chunks

    def _unpacked(self, name: str) -> bytes:
        member = self.require(name)
        with self._reading(), self._zip.open(member) as packed:
            return packed.read(member.file_size)

    def edit(self, names: list[str]) -> Iterator[Part]:
        """Yield each of these members, and keep the edits that the caller has made to it."""
        for name in names:
            part = self.read(name)
            yield part
            if part.is_changed:
                self._changed[name] = declaring_utf8(part.encoded())

    def edit_embedded(self, name: str, edit: Callable[["Package"], None]) -> None:
        """Edit a member that is a package itself."""
        try:
            inner = Package(self.file, self._unpacked(name))
            inner.verify()
            edit(inner)
        except UnsupportedFileError:
            message = "This embedded file cannot be read, so it stays as it is."
            self.file.warnings.append(FileWarning("untranslated", message, name))
            return
        if inner._changed or inner._streamed:
            self._changed[name] = inner.written()

    def verify(self) -> None:
        """Find damage in any member now, and not after the translation."""
        with self._reading():
            if name := self._zip.testzip():
                raise self.file.damaged(f"its member {name[:100]} fails its checksum")

    def written(self) -> bytes:
        """Return the package, with its members in the same order and packed in the same way."""
        output = io.BytesIO()
        with ZipFile(output, "w") as copy:
            copy.comment = self._zip.comment
            for member in self._zip.infolist():
                entry = ZipInfo(member.filename, member.date_time)
                entry.compress_type = member.compress_type
                entry.create_system = member.create_system
                entry.external_attr = member.external_attr
                if member.filename in self._changed:
                    copy.writestr(entry, self._changed[member.filename])
                    continue
                with self._zip.open(member) as source, copy.open(entry, "w") as destination:
                    if chunks := self._streamed.get(member.filename):
                        destination.write(declaring_utf8(next(chunks).encode()))
                        destination.writelines(map(str.encode, chunks))
                    else:
                        shutil.copyfileobj(source, destination)
        return output.getvalue()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        # zipfile raises each of these for some damage to a header or to the packed data.
        except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError):
            raise self.file.damaged("it is not a whole zip archive") from None


def encrypted(name: str) -> UnsupportedFileError:
    return UnsupportedFileError(f"{name} is encrypted. Save a copy without its password or DRM.")
