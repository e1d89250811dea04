"""Power cuts: what a disk holds at each moment of a traced run, if only what was synced is safe.

A file's bytes are safe once the file is synced, and its name once its folder is. POSIX promises
no more. The rest is dropped, or kept in part, as by a disk that writes in any order.
"""

import random
import re
from dataclasses import dataclass, field
from pathlib import Path

_CALLS = (
    r"/^(open|openat|write|pwrite64|ftruncate(64)?|f(data)?sync|sendto|(rename|unlink|mkdir).*)$"
)
_LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>)?(.*?)( <unfinished \.\.\.>)?")
_CALL = re.compile(r"(\w+)\((.*?)(?:\) += (-?\d+|\?).*)?")
_TEXT = re.compile(r'["<]((?:\\x[0-9a-f]{2})+)')


def traced(strace, log):
    """What goes before a command, to record it."""
    options = ["-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s", str(2**24), "-e", "signal=none"]
    return [strace, *options, "-e", f"trace={_CALLS}", "-o", str(log)]


@dataclass
class Node:
    """A file or a folder, as the changes made to it. The first `synced` are safe."""

    is_folder: bool
    changes: list = field(default_factory=list)  # (offset, bytes or None), or {name: Node or None}
    synced: int = 0

    def kept(self, survives):
        return [own for at, own in enumerate(self.changes) if at < self.synced or survives(self)]

    def entries(self, survives=lambda _: True):
        names = {name: node for change in self.kept(survives) for name, node in change.items()}
        return {name: node for name, node in names.items() if node}

    def restore(self, path, survives):
        if self.is_folder:
            path.mkdir()
            for name, node in self.entries(survives).items():
                node.restore(path / name, survives)
            return
        with path.open("wb") as file:
            for offset, data in self.kept(survives):
                file.seek(offset)
                file.truncate() if data is None else file.write(data)


def outcomes(seed):
    """By name: whether a change that was not synced survives."""
    chance = random.Random(seed)
    return {
        "nothing": lambda _: False,
        "names only": lambda node: node.is_folder,
        "some": lambda _: chance.random() < 0.5,
    }


class Disk:
    """`root` is an empty folder when the run begins, and all else is the world outside."""

    def __init__(self, root):
        self._path, self.root = Path(root).resolve(), Node(True)
        self.told = bytearray()  # all that has been sent or printed

    def cuts(self, log):
        """Yields as each sync is about to end, when the most is at risk, and at the end."""
        begun = {}
        for line in log.read_text().splitlines():
            thread, text, is_unfinished = _LINE.fullmatch(line).groups()
            start, count = begun.pop(thread, ("", None))
            if not (call := _CALL.fullmatch(start + text)):
                continue
            name, arguments, result = call.groups()
            texts = [bytes.fromhex(own.replace("\\x", "")) for own in _TEXT.findall(arguments)]
            node = self._find(texts[0]) if name.endswith("sync") else None
            if not start:  # a sync covers what came before it began, and a peer may hear at once
                count = node and len(node.changes)
                if name in ("write", "sendto") and not self._is_inside(texts[0]):
                    self.told += b"".join(texts[1:2])
            if is_unfinished:
                begun[thread] = text, count
            elif node and result == "0":
                yield
                node.synced = max(node.synced, count)
            elif result and result.isdigit():
                self._change(name, arguments, texts, int(result))
        yield

    def _change(self, call, arguments, texts, result):
        if call.startswith(("write", "pwrite", "ftruncate")):
            if file := self._find(texts[0]):
                end = (
                    max((at + len(data or b"") for at, data in file.changes), default=0)
                    if call == "write"
                    else 0
                )
                offset = end if call == "write" else int(arguments.rpartition(",")[2])
                file.changes.append((offset, texts[1][:result] if "write" in call else None))
            return
        paths = [
            Path(text.decode()) for text in texts[:4] if call != "sendto" and self._is_inside(text)
        ]
        if not paths or not (folder := self._find(bytes(paths[-1].parent))):
            return
        name = paths[-1].name
        if call.startswith("rename"):
            assert paths[0].parent == paths[1].parent
            folder.changes.append({paths[0].name: None, name: folder.entries()[paths[0].name]})
        elif call.startswith("unlink"):
            folder.changes.append({name: None})
        elif call.startswith("mkdir") or ("O_CREAT" in arguments and name not in folder.entries()):
            folder.changes.append({name: Node(call.startswith("mkdir"))})
        elif "O_TRUNC" in arguments:
            folder.entries()[name].changes.append((0, None))

    def _is_inside(self, path):
        return (path + b"/").startswith(bytes(self._path) + b"/")

    def _find(self, path):
        node = self.root if self._is_inside(path) else None
        for name in Path(path.decode()).relative_to(self._path).parts if node else ():
            node = node and node.entries().get(name)
        return node
