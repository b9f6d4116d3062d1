import json
import unittest

from dibs_case import INDEXES
from loopback import eventually
from serve_case import ServeCase

TEXT = {"Content-Type": "text/plain"}
JSON = {"Content-Type": "application/json"}


class Checks(ServeCase):
    def test_every_index_gives_the_answers_of_the_command_line(self):
        names = ["Alice", "marta", "admin", "a..b", 'q"\\', "josé", "x" * 300, "日本", "\x1b😀"]
        self.serve_names(["alice", "José"]).stop()
        expected = self.json("check", *names, status=1)
        lines = self.dibs("check", *names, status=1)
        for index in INDEXES:
            with self.subTest(index):
                server = self.serve("--index", index)
                self.assertEqual([server.check(name, token=False).json for name in names], expected)
                for escaped in (True, False):
                    body = json.dumps({"names": names}, ensure_ascii=escaped, indent=1).encode()
                    self.assertEqual(server.post("/v1/check", body).json, {"results": expected})
                reply = server.post("/v1/check", "\r\n".join(names).encode(), headers=TEXT)
                self.assertEqual(reply.body.decode(), lines)
                server.stop()

    def test_only_a_token_holder_sees_the_stage(self):
        server = self.serve_names(["alice"], "--index", "bloom", "--error-rate", "1e-6")
        self.assertEqual(server.check("alice").json["stage"], "store")
        self.assertEqual(server.check("marta").json["stage"], "index")
        self.assertNotIn("stage", server.check("alice", token=False).json)

    def test_a_query_decodes_as_a_form_does(self):
        server = self.serve_names([])
        for sent, name in (("a+b", "a b"), ("a%2Bb", "a+b"), ("%c3%A9%2541", "é%41"), ("", "")):
            self.assertEqual(server.get(f"/v1/check?other=1&name={sent}").json["name"], name)

    def test_a_target_may_be_a_whole_url(self):
        server = self.serve_names(["alice"])
        for site in (server.url, server.url.replace("http", "HTTPS")):
            self.assertEqual(server.get(f"{site}/v1/check?name=alice").json["status"], "taken")
            self.assertEqual(server.get(f"{site}?from=/metrics").body, server.get("/").body)
            self.assert_problem(server.get(f"{site}/metrics", token=False), 401)
            self.assert_problem(server.get(f"{site}%2Fhealthz", headers={"Host": "dibs"}), 404)

    def test_a_name_that_is_not_free_comes_with_free_suggestions(self):
        server = self.serve_names(["alice"])
        suggestions = server.get("/v1/check?name=alice&suggest=3", token=False).json["suggestions"]
        self.assertEqual([server.check(name).json["status"] for name in suggestions], ["free"] * 3)
        self.assertNotIn("suggestions", server.get("/v1/check?name=marta&suggest=3").json)

    def test_a_batch_has_from_no_names_to_ten_thousand(self):
        server = self.serve_names(["user9999"])
        names = [f"user{i}" for i in range(10_001)]
        self.assertEqual(server.post("/v1/check", {"names": []}).json, {"results": []})
        self.assertEqual(server.post("/v1/check", b"", headers=TEXT).body, b"")
        self.assertEqual(len(server.post("/v1/check", b'{"names":["","",""]}').json["results"]), 3)
        results = server.post("/v1/check", {"names": names[:-1]}).json["results"]
        self.assertEqual([result["name"] for result in results], names[:-1])
        self.assertEqual([result["status"] for result in results], ["free"] * 9999 + ["taken"])
        self.assert_problem(server.post("/v1/check", {"names": names}), 413, "10000 names")
        self.assert_problem(server.post("/v1/check", "\n".join(names), headers=TEXT), 413)

    def test_a_body_may_start_with_a_byte_order_mark(self):
        server = self.serve_names([])
        self.assertEqual(server.post("/v1/claim", '\ufeff{"name":"marta"}'.encode()).status, 201)
        reply = server.post("/v1/check", '\ufeff{"names":["marta"]}'.encode())
        self.assertEqual(reply.json["results"], [{"status": "taken", "name": "marta"}])

    def test_a_removed_store_is_not_ready_and_the_log_says_why(self):
        server = self.serve_names([])
        (self.folder / "dibs.db").unlink()
        eventually(lambda: server.get("/readyz").status == 503, "the server to notice")
        self.assertIn("removed or replaced", server.log())

    def test_a_body_may_come_in_chunks(self):
        reply = self.serve_names([]).post("/v1/check", iter([b"mar", b"ta\nbob"]), headers=TEXT)
        self.assertEqual(reply.body, b"free\tmarta\nfree\tbob\n")

    def test_metrics_count_results_lookups_and_false_positives(self):
        users = [f"user{i}" for i in range(2000)]
        server = self.serve_names(users, "--index", "bloom", "--error-rate", "10%")
        server.post("/v1/check", {"names": [f"other{i}" for i in range(2000)]})
        server.check("user1")
        server.post("/v1/claim", {"name": "marta"})
        metrics = server.metrics()
        false_positives = metrics["dibs_false_positives_total"]
        self.assertTrue(0 < false_positives < 400, false_positives)
        expected = {
            'dibs_checks_total{status="free"}': 2000,
            'dibs_checks_total{status="taken"}': 1,
            'dibs_writes_total{status="claimed"}': 1,
            "dibs_store_lookups_total": false_positives + 1,
            "dibs_store_lookups_saved_total": 2000 - false_positives,
            'dibs_request_seconds_bucket{route="batch",le="+Inf"}': 1,
            'dibs_request_seconds_count{route="check"}': 1,
            'dibs_http_responses_total{code="201"}': 1,
            'dibs_index_info{kind="bloom"}': 1,
        }
        self.assertEqual({name: metrics[name] for name in expected}, expected)
        self.assertGreater(metrics["dibs_index_bytes"], 1000)
        self.assertTrue(0 < metrics["dibs_index_load"] < 1)


class Writes(ServeCase):
    def test_each_step_of_a_life_has_its_status_code(self):
        server = self.serve_names([])
        for action, name, owner, more, status, word in (
            ("hold", "marta", "owner-1", {}, 201, "held"),
            ("hold", "marta", "owner-1", {"seconds": 3600}, 200, "held"),
            ("claim", "Marta", "owner-2", {}, 409, "taken"),
            ("claim", "marta", "owner-1", {}, 201, "claimed"),
            ("claim", "marta", "owner-1", {}, 200, "claimed"),
            ("claim", "admin", "owner-1", {}, 409, "reserved"),
            ("claim", "a..b", "owner-1", {}, 422, "invalid"),
            ("rename", "marta", "owner-2", {"to": "martha"}, 409, "not_owner"),
            ("rename", "marta", "owner-1", {"to": "m"}, 422, "invalid"),
            ("rename", "marta", "owner-1", {"to": "martha"}, 200, "renamed"),
            ("release", "martha", "owner-2", {}, 409, "not_owner"),
            ("release", "martha", "owner-1", {}, 200, "released"),
        ):
            reply = server.post(f"/v1/{action}", {"name": name, "owner": owner, **more})
            found = reply.json["status" if status < 400 else "result"]
            self.assertEqual((action, reply.status, found), (action, status, word))
            self.assertNotIn(b"owner-", reply.body)

    def test_a_hold_lasts_the_seconds_asked_for(self):
        self.serve_names([]).post("/v1/hold", {"name": "marta", "owner": "1", "seconds": 7200})
        (record,) = self.json("show", "marta")
        self.assertEqual(record["held_until_ms"] - record["since_ms"], 7200_000)


class BadInput(ServeCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve_names([])

    def tearDown(self):
        self.assertEqual(self.server.check("marta").json["status"], "free")
        self.assertEqual(self.json("stats")[0]["claimed"], 0)

    def test_a_bad_query_is_400(self):
        for query in ("", "name=a%00b", "name=%ff", "name=a&name=b", "name=a&suggest=11",
                      "name=a&suggest=-1", "name=a&suggest", "name%00=marta"):  # fmt: skip
            with self.subTest(query):
                self.assert_problem(self.server.get(f"/v1/check?{query}"), 400)

    def test_a_bad_write_is_400_and_names_the_cause(self):
        for action, body, cause in (
            ("claim", b"", "byte 0"),
            ("claim", b'{"name":"marta"', "byte 15"),
            ("claim", b'{"name":"mar\xffta"}', "0xff"),
            ("claim", b'{"name":"marta\\u0000x"}', "\\u0000"),
            ("claim", b'{"name":"marta","name":"b"}', "duplicate"),
            ("claim", b"[" * 4000, "depth"),
            ("claim", ["marta"], "object"),
            ("claim", {"name": 7}, "name must be a string"),
            ("claim", {"name": "marta", "owner": None}, "owner must be a string"),
            ("claim", {"name": "marta", "owner": ""}, "empty"),
            ("claim", {"name": "marta", "owner": "o" * 257}, "256"),
            ("claim", {"name": "marta", "onwer": "1"}, "onwer"),
            ("hold", {"name": "marta"}, "owner"),
            ("hold", {"name": "marta", "owner": "1", "seconds": "60"}, "seconds"),
            ("release", {"name": "marta"}, "owner"),
            ("rename", {"name": "marta", "owner": "1"}, '"to"'),
        ):
            with self.subTest(cause):
                self.assert_problem(self.server.post(f"/v1/{action}", body), 400, cause)

    def test_a_bad_batch_is_400_and_names_the_place(self):
        whole = b'{"names":["a\\u00e9\\"","b"]}'
        cut = [whole[:size] for size in range(len(whole))]
        for body in (*cut, whole + b"x", b'{"names":["a",]}', b'{"names":[1]}', b'{"names":"a"}',
                     b'{"names":["a" "b"]}', b'{"names":["\\u0000"]}', b'{"names":["\\ud800"]}',
                     b'{"names":["\t"]}', b'{"names":[],"names":[]}'):  # fmt: skip
            with self.subTest(body):
                self.assert_problem(self.server.post("/v1/check", body), 400, "byte ")
        for body in (b"alice\nb\xffb\n", b"alice\nb\0b"):
            self.assert_problem(self.server.post("/v1/check", body, headers=TEXT), 400, "line 2")

    def test_a_wrong_path_or_method_is_refused(self):
        self.assert_problem(self.server.get("/v1/nothing"), 404)
        self.assert_problem(self.server.post("/v1/claim%00x", {"name": "marta"}), 400, "%00")
        for method, path, allowed in (("GET", "/v1/claim", "POST"), ("POST", "/", "GET, HEAD")):
            reply = self.server.request(method, path)
            self.assert_problem(reply, 405)
            self.assertEqual(reply.headers["Allow"], f"{allowed}, OPTIONS")

    def test_a_wrong_type_of_body_is_415(self):
        for headers in (TEXT, {"Content-Encoding": "gzip"}):
            self.assert_problem(
                self.server.post("/v1/claim", {"name": "marta"}, headers=headers), 415
            )

    def test_an_oversized_body_is_413_however_it_is_sent(self):
        padded = b'{"name":"marta"}' + b" " * 8192
        for path, body, headers in (
            ("/v1/claim", padded, JSON),
            ("/v1/claim", iter([padded]), JSON),
            ("/v1/check", b"a\n" * 10_000_000, TEXT),
            ("/v1/check", iter([b"a\n" * 10_000] * 1000), TEXT),
            ("/v1/check", None, {"Content-Length": str(10**12)}),
        ):
            self.assert_problem(self.server.post(path, body, headers=headers), 413, "at most")

    def test_a_body_with_two_lengths_is_400(self):
        headers = {"Content-Length": "5", "Transfer-Encoding": "chunked"}
        self.assert_problem(
            self.server.post("/v1/claim", b"0\r\n\r\n", headers=headers), 400, "one"
        )


unittest.main()
