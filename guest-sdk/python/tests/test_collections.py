"""The overlay of a call's writes, against a plain dict."""

import random
import unittest

from wasmill._overlay import Entry, Overlay


class Host:
    def __init__(self, entries: dict[bytes, bytes]) -> None:
        self.entries, self.given = dict(sorted(entries.items())), 0

    def get(self, state: int, slot: int, key: bytes) -> bytes | None:
        return self.entries.get(key)

    def page(
        self, state: int, slot: int, start: bytes, end: bytes | None, reverse: bool, limit: int
    ) -> tuple[list[Entry], bool]:
        found = within(self.entries, start, end, reverse)
        self.given += len(found[:limit])
        return found[:limit], len(found) > limit


def within(entries: dict[bytes, bytes], start: bytes, end: bytes | None, reverse: bool) -> list[Entry]:
    inside = [(key, value) for key, value in entries.items() if start <= key and (end is None or key < end)]
    return sorted(inside, reverse=reverse)


class OverlayTest(unittest.TestCase):
    def test_reads_and_open_scans_see_every_earlier_write(self) -> None:
        for seed in range(300):
            with self.subTest(seed=seed):
                self.play(random.Random(seed))

    def play(self, draw: random.Random) -> None:
        def some() -> bytes:
            return bytes(draw.choices([0, 1, 2, 255], k=draw.randrange(3)))

        model = {some(): some() for _ in range(draw.randrange(30))}
        overlay = Overlay(Host(model), 0, 0)
        for _ in range(8):
            start, end, reverse = draw.choice([b"", some()]), draw.choice([None, some()]), draw.random() < 0.3
            scan = overlay.scan(start, end, reverse)
            while True:
                key, action = some(), draw.random()
                if action < 0.3:
                    model[key] = some()
                    overlay.write(key, model[key])
                elif action < 0.7:
                    model.pop(key, None)
                    overlay.write(key, None)
                elif action < 0.71:
                    model.clear()
                    overlay.clear()
                self.assertEqual(overlay.get(key), model.get(key))
                entry = next(scan, None)
                self.assertEqual(entry, next(iter(within(model, start, end, reverse)), None))
                if entry is None:
                    break
                start, end = (start, entry[0]) if reverse else (entry[0] + b"\0", end)

    def test_draining_a_queue_does_not_reread_what_it_removed(self) -> None:
        host = Host({position.to_bytes(8): b"" for position in range(300)})
        overlay = Overlay(host, 0, 0)
        for position in range(300):
            key, _ = next(overlay.scan(b"", None, False))
            self.assertEqual(key, position.to_bytes(8))
            overlay.write(key, None)
        self.assertLess(host.given, 5 * 300)
