import os
import unittest

from serve_case import ServeCase

TOKEN = "a-token-that-is-long-enough"
STRICT = ("--anonymous-rate", "1", "--anonymous-burst", "1")


class Token(ServeCase):
    def write_token(self, text, mode=0o600, name="token"):
        (self.folder / self.write(name, text)).chmod(mode)
        return name

    def assert_start_fails(self, options, *parts, **popen):
        """A server that starts fails the test at once, instead of at a timeout."""
        with self.assertRaisesRegex(RuntimeError, "did not start") as raised:
            self.serve(*options, **popen)
        for part in parts:
            self.assertIn(part, str(raised.exception))
        self.assertNotIn(TOKEN[:15], str(raised.exception))

    def test_a_token_needs_16_characters_from_every_source(self):
        self.dibs("init")
        short, cause = TOKEN[:15], "a token is 16 to 512"
        self.assert_start_fails([], "$DIBS_TOKEN", cause, env={**os.environ, "DIBS_TOKEN": short})
        self.assert_start_fails(["--token-file", self.write_token(f" {short}\r\n")], cause)
        self.assert_start_fails([], self.write_token(short, name="dibs.db.token"), cause)
        server = self.serve("--token-file", self.write_token(TOKEN[:16]))
        self.assertEqual(server.get("/metrics").status, 200)

    def test_a_token_file_that_others_can_write_is_rejected(self):
        self.dibs("init")
        (self.folder / "link").symlink_to("token")
        for mode in (0o620, 0o602, 0o666):
            for path in (self.write_token(TOKEN, mode), "link"):
                self.assert_start_fails(["--token-file", path], path, f"{mode:04o}", "chmod go-w")

    def test_a_token_file_of_another_user_is_rejected(self):
        if os.geteuid() != 0:
            self.skipTest("chown needs root")
        self.dibs("init")
        for name, options in (("token", ["--token-file", "token"]), ("dibs.db.token", [])):
            os.chown(self.folder / self.write_token(TOKEN, name=name), 12345, -1)
            self.assert_start_fails(options, name, "owned by uid 12345")

    def test_the_modes_of_systemd_credentials_and_kubernetes_secrets_are_accepted(self):
        self.dibs("init")
        for mode in (0o400, 0o440, 0o644):
            link = self.folder / f"link-{mode:o}"
            link.symlink_to(self.write_token(TOKEN, mode, f"token-{mode:o}"))
            self.assertEqual(self.serve("--token-file", link).get("/metrics").status, 200)

    def test_writes_batches_and_metrics_need_the_whole_token(self):
        server = self.serve_names([])
        wrong = ["", server.token[:-1], server.token + "0", server.token.upper(), "x" * 600]
        for headers in ({}, *({"Authorization": f"Bearer {token}"} for token in wrong)):
            for action in ("check", "claim", "hold", "release", "rename"):
                reply = server.post(
                    f"/v1/{action}", {"name": "marta"}, token=False, headers=headers
                )
                self.assert_problem(reply, 401)
                self.assertEqual(reply.headers["WWW-Authenticate"], "Bearer")
            self.assert_problem(server.get("/metrics", token=False, headers=headers), 401)
        self.assertEqual(server.check("marta").json["status"], "free")

    def test_a_check_refuses_a_wrong_token_but_ignores_a_proxys_credentials(self):
        server = self.serve_names([])
        self.assert_problem(server.check("marta", headers={"Authorization": "Bearer no"}), 401)
        self.assertEqual(server.check("marta", headers={"Authorization": "Basic YTpi"}).status, 200)

    def test_a_created_token_is_private_and_used_again(self):
        first = self.serve_names([])
        first.stop()
        self.assertEqual((self.folder / "dibs.db.token").stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.serve().token, first.token)
        (self.folder / "dibs.db.token").chmod(0o644)
        self.assert_error(["serve", "--listen", "127.0.0.1:0"], "open to other users")

    def test_a_token_comes_from_the_environment_or_a_file_as_editors_save_it(self):
        self.dibs("init")
        path = self.write_token(f"\ufeff{TOKEN}\r\n")
        for server in (
            self.serve(env={**os.environ, "DIBS_TOKEN": TOKEN}),
            self.serve("--token-file", path),
        ):
            self.assertEqual((server.token, server.get("/metrics").status), (TOKEN, 200))
        self.assertNotIn("dibs.db.token", self.files())

    def test_nothing_is_logged_of_names_or_tokens(self):
        server = self.serve_names(["alice"])
        server.check("alice", headers={"Authorization": "Bearer secret"})
        server.post("/v1/claim", b'{"name":"marta"')
        server.get("/v1/check?name=" + "marta" * 5000)
        server.stop()
        self.assertEqual((server.log(), server.process.stdout.read()), ("", b""))


class Anonymous(ServeCase):
    def statuses(self, server, *forwarded):
        return [
            server.check("marta", token=False, headers={"X-Forwarded-For": hops}).status
            for hops in forwarded
        ]

    def test_a_burst_of_typing_passes_by_default_and_harvesting_does_not(self):
        server = self.serve_names([])
        statuses = [server.check(f"user{i}", token=False).status for i in range(200)]
        self.assertEqual(statuses[:60], [200] * 60)
        self.assertIn(429, statuses)

    def test_a_limited_client_is_told_when_to_return_and_token_holders_go_on(self):
        server = self.serve_names([], *STRICT)
        server.check("marta", token=False)
        reply = server.check("marta", token=False)
        self.assert_problem(reply, 429)
        self.assertIn(int(reply.headers["Retry-After"]), range(30, 61))
        self.assertEqual(server.check("marta").status, 200)

    def test_checks_need_the_token_under_the_email_rule_or_at_a_rate_of_0(self):
        self.dibs("init", "--rule", "email", "--store", "email.db")
        for server in (
            self.serve("--store", "email.db"),
            self.serve_names([], "--anonymous-rate", "0"),
        ):
            self.assert_problem(server.check("a@example.com", token=False), 401, "off")
            self.assertEqual(server.check("a@example.com").status, 200)

    def test_forwarded_addresses_count_only_from_a_trusted_proxy(self):
        server = self.serve_names([], *STRICT, "--trust-proxy", "192.0.2.0/24")
        self.assertEqual(self.statuses(server, "203.0.113.1", "203.0.113.2"), [200, 429])

    def test_the_client_is_the_last_hop_that_is_no_trusted_proxy(self):
        server = self.serve_names([], *STRICT, "--trust-proxy", "127.0.0.1, 192.0.2.0/25")
        expected = {
            "203.0.113.1": 200,
            "198.51.100.9, 203.0.113.1": 429,
            "203.0.113.1:4711, 192.0.2.127": 429,
            "::ffff:203.0.113.1": 429,
            "203.0.113.1, 192.0.2.128": 200,
            "2001:db8:0:1::1": 200,
            "[2001:db8:0:1:ffff::2]:80": 429,
            "2001:db8:0:2::1": 200,
            "203.0.113.7, unknown": 200,
            "203.0.113.8, unknown": 429,
        }
        self.assertEqual(dict(zip(expected, self.statuses(server, *expected))), expected)


class Origins(ServeCase):
    def test_only_listed_origins_may_read_replies_and_errors(self):
        listed = "https://example.com"
        server = self.serve_names([], *STRICT, "--allow-origin", f"http://example.org,{listed}")
        for origin, status, allowed in (
            (listed, 200, listed),
            (listed, 429, listed),
            (listed + ".example.net", 429, None),
            ("null", 429, None),
        ):
            reply = server.check("marta", token=False, headers={"Origin": origin})
            self.assertEqual(
                (reply.status, reply.headers["Access-Control-Allow-Origin"]), (status, allowed)
            )
        reply = server.request("OPTIONS", "/v1/check", token=False, headers={"Origin": listed})
        self.assertEqual(reply.status, 204)
        self.assertIn("GET", reply.headers["Access-Control-Allow-Methods"])

    def test_origins_match_whatever_their_case_and_default_port(self):
        listed = "https://Example.COM:443,HTTP://example.org:80,https://[::1]:80,http://example.net"
        server = self.serve_names([], "--allow-origin", listed)
        for origin, is_allowed in (
            ("https://example.com", True),
            ("https://example.com:443", True),
            ("http://example.org", True),
            ("https://[::1]:80", True),
            ("http://example.net:80", True),
            ("http://example.com", False),
            ("http://example.com:443", False),
            ("https://example.com:4430", False),
            ("https://example.org:80", False),
            ("https://[::1]", False),
            ("https://example.com:443@example.net", False),
        ):
            reply = server.check("marta", headers={"Origin": origin})
            expected = origin if is_allowed else None
            self.assertEqual(reply.headers["Access-Control-Allow-Origin"], expected, origin)

    def test_a_wildcard_does_not_echo_the_callers_text(self):
        server = self.serve_names([], "--allow-origin", "*")
        reply = server.check("marta", headers={"Origin": "any text"})
        self.assertEqual(reply.headers["Access-Control-Allow-Origin"], "*")

    def test_a_cache_is_told_that_a_file_varies_by_origin_even_if_none_was_sent(self):
        server = self.serve_names([], "--allow-origin", "https://example.com")
        self.assertEqual(server.get("/dibs.js").headers["Vary"], "Origin")

    def test_no_origin_is_listed_by_default(self):
        reply = self.serve_names([]).check("marta", headers={"Origin": "https://example.com"})
        self.assertNotIn("Access-Control-Allow-Origin", reply.headers)


class Starting(ServeCase):
    def test_a_bad_option_is_named(self):
        (self.folder / "empty").touch(0o600)
        self.dibs("init")
        for option, value, cause in (
            ("--listen", "8080", "127.0.0.1:8080"),
            ("--listen", "127.0.0.1:65536", "--listen"),
            ("--trust-proxy", "10.0.0.0/33", "10.0.0.0/33"),
            ("--allow-origin", "https://example.com/", "--allow-origin"),
            ("--allow-origin", "https://example.com:https", "--allow-origin"),
            ("--allow-origin", "https://*.example.com", "--allow-origin"),
            ("--allow-origin", "https://bücher.example", "ASCII host"),
            ("--token-file", "missing", "missing"),
            ("--token-file", self.write("empty", "\n"), "empty: a token is"),
            ("--idle-timeout", "0", "--idle-timeout: it must be longer than 0"),
            ("--max-stale", "25h", "--max-stale: 25h is longer than 1d"),
            ("--anonymous-rate", "1e9", "--anonymous-rate: 1e9 is not between"),
            ("--store", "mistyped.db", "mistyped.db"),
        ):
            with self.subTest(value):
                listen = [] if option == "--listen" else ["--listen", "127.0.0.1:0"]
                self.assert_error(["serve", *listen, option, value], cause)

    def test_a_limit_on_anonymous_checks_is_an_error_where_there_are_none(self):
        self.dibs("init")
        self.dibs("init", "--rule", "email", "--store", "email.db")
        for options, *parts in (
            ("--anonymous-rate 0 --anonymous-burst 5", "--anonymous-burst has no effect"),
            ("--anonymous-rate 5 --store email.db", "--anonymous-rate has no effect", "email"),
        ):
            self.assert_error(["serve", "--listen", "127.0.0.1:0", *options.split()], *parts)

    def test_an_address_in_use_is_an_error(self):
        address = self.serve_names([]).url.removeprefix("http://")
        self.assert_error(["serve", "--listen", address], address, "in use")


unittest.main()
