"""A JPEG file past Pillow's limit on pixels, which ignores that it can be decoded small."""

import io
import struct

from PIL.JpegImagePlugin import JpegImageFile

_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_MOST_SEGMENTS = 1024


class LargeJpeg(JpegImageFile):
    """The limit is the whole process's, so Pillow is shown a header that states one pixel."""

    def _open(self) -> None:
        file = self.fp
        assert file is not None
        header, sizes = [file.read(2)], []
        for _ in range(_MOST_SEGMENTS):
            _, marker, length = struct.unpack(">BBH", start := file.read(4))
            body = file.read(max(0, length - 2))
            if marker in _FRAMES:
                sizes.append(struct.unpack_from(">HH", body, 1)[::-1])
                body = body[:1] + struct.pack(">HH", 1, 1) + body[5:]
            header += [start, body]
            if marker == _SCAN:
                break
        self.fp = io.BytesIO(b"".join(header))
        super()._open()
        self.fp, (self._size,) = file, sizes
