"""Downloading and verifying a corpus archive. Its files are read into memory and never written out."""

import gzip
import hashlib
import http.client
import io
import tarfile
import urllib.request
import zlib
from collections.abc import Collection
from pathlib import PurePosixPath

from lowres.core.errors import InputError
from lowres.core.messages import note, progress
from lowres.data.corpora.definitions import Archive
from lowres.data.readers.files import MAX_FILE_BYTES, MAX_GZIP_RATIO, unzipped_limit

TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**18
MAX_MEMBERS = 10_000
LIMIT = f"the limit of {MAX_FILE_BYTES // 10**6:,} MB"


def fingerprint(content: bytes) -> str:
    """Git's hash of a file, because that is the only one on record for the IWSLT archive."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def download(url: str) -> bytes:
    note(f"downloading {url}")
    content = bytearray()
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            announced = response.length or 0
            with progress("download, kB", announced // 1000) as show:
                while max(announced, len(content)) <= MAX_FILE_BYTES and (chunk := response.read(CHUNK_BYTES)):
                    content += chunk
                    show(min(len(content), announced) // 1000, "")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"could not download {url} ({error})") from None
    if max(announced, len(content)) > MAX_FILE_BYTES:
        raise InputError(f"{url} is larger than {LIMIT}")
    if len(content) < announced:
        raise InputError(f"the download of {url} was cut off after {len(content):,} of {announced:,} bytes")
    return bytes(content)


def unpack(content: bytes, names: Collection[str], archive: Archive, origin: object) -> dict[str, bytes]:
    """The named files, from whichever folder of the archive holds them, verified against the definition."""
    files = _members(content, names, origin)
    found = fingerprint(content)
    unvouched = archive.fingerprint not in (None, found)
    for name in names:
        if name not in files:
            raise InputError(f"{origin} is not the expected archive: it has no file {name}")
        if name not in archive.files and unvouched:
            raise InputError(f"{origin} has the fingerprint {found}, not the expected {archive.fingerprint}")
        if name in archive.files and fingerprint(files[name]) != archive.files[name]:
            raise InputError(
                f"{origin} is not the expected archive: its {name} has the fingerprint {fingerprint(files[name])}, "
                f"not {archive.files[name]}"
            )
    return files


def _members(content: bytes, names: Collection[str], origin: object) -> dict[str, bytes]:
    files = {}
    limit = min(MAX_FILE_BYTES, unzipped_limit(len(content)))
    try:
        # Unzipped first and within the limit: tarfile would trust the sizes that the archive states.
        if content.startswith(b"\x1f\x8b"):  # some browsers unzip a download
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{origin} unpacks to more than {LIMIT}")
        if len(content) > limit:
            raise InputError(f"{origin} unpacks to more than the limit of {MAX_GZIP_RATIO} times its size")
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
            for count, member in enumerate(tar):
                if count == MAX_MEMBERS:
                    raise InputError(f"{origin} holds more than the limit of {MAX_MEMBERS:,} files")
                name = PurePosixPath(member.name).name
                if name in names and member.isreg() and not member.issparse() and (file := tar.extractfile(member)):
                    files[name] = file.read()
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, RecursionError) as error:
        cause = "a web page" if content.lstrip().startswith(b"<") else f"cut off or of another kind ({error})"
        raise InputError(f"{origin} is not a whole .tgz archive: it is {cause}") from None
    return files
