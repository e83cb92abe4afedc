"""What only Python can get wrong. The Go tests compare the clients on documents."""

import socket
import time
import unittest

import graphkeep

ID = "01JC0000000000000000000000"
LOCUS = {"kind": "page_box", "start": None, "end": None}


class Values(unittest.TestCase):
    def test_none_is_not_absent(self):
        self.assertEqual(graphkeep.encode("DryRunRequest", {}), b"{}")
        written = graphkeep.encode("DryRunRequest", {"tables": None})
        self.assertEqual(written, b'{"tables":null}')

    def test_nothing_is_coerced(self):
        loop = []
        loop.append(loop)
        for value in {1: 1}, float("nan"), 10**5000, b"a", {"a"}, "\ud800", loop:
            with self.assertRaises(graphkeep.ViolationError):
                graphkeep.encode("ArtifactLocus", {**LOCUS, "selector": {"k": value}})

    def test_a_bad_request_is_refused_before_it_is_sent(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"http://127.0.0.1:{server.getsockname()[1]}"
            graph = graphkeep.Client(url, "token", timeout=1).graph("g")
            for hold in True, 1.0, "1", -1, 2**64:
                with self.assertRaisesRegex(graphkeep.ViolationError, "max_gate_hold"):
                    graph.optimize({"operation_id": ID, "max_gate_hold_ms": hold})
            with self.assertRaisesRegex(graphkeep.ViolationError, "1 MiB"):
                graph.delete({"table": "node:N", "ids": ["a" * 2**20]})
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)

    def test_an_id_holds_the_time(self):
        before, minted = time.time_ns() // 10**6, graphkeep.new_operation_id()
        graphkeep.encode("OptimizeRequest", {"operation_id": minted})
        digits = str.maketrans("JKMNPQRSTVWXYZ", "IJKLMNOPQRSTUV")
        at = int(minted[:10].translate(digits), 32)
        self.assertTrue(before <= at <= time.time_ns() // 10**6)
