"""Which `Host` and `Origin` headers `zoo serve` accepts."""

import socket

import pytest

from tests.support import painted
from tests.support.commands import zoo_command
from tests.support.server import ask, png, serving
from zoo.web.access import AccessPolicy
from zoo.web.errors import RefusedError

LOOPBACK, NETWORK = AccessPolicy(), AccessPolicy("0.0.0.0", is_loopback=False)
NAMED = AccessPolicy(allowed_hosts=["zoo.example.com", "*.tunnel.example"])


def page_at(host):
    return {"host": host, "origin": f"http://{host}"}


@pytest.mark.parametrize("policy", [LOOPBACK, NETWORK])
def test_addresses_and_private_names_are_accepted(policy):
    for host in (
        *("localhost:8000", "LOCALHOST.", "127.0.0.1:9999", "[::1]:8000", "172.17.0.2:8000"),
        *(
            "zoo:8000",
            "zoo.localhost",
            "host.docker.internal",
            "laptop.local",
            socket.gethostname(),
        ),
    ):
        policy.check({"host": host})
        policy.check(page_at(host))


@pytest.mark.parametrize(
    ("policy", "headers"),
    [
        (NETWORK, {"host": "gpu.example.com:8000"}),
        (AccessPolicy("gpu.example.com", is_loopback=False), page_at("gpu.example.com:8000")),
        (NAMED, page_at("zoo.example.com")),
        (NAMED, page_at("a1.tunnel.example")),
        (NAMED, {"host": "127.0.0.1:8000", "origin": "http://zoo.example.com:8080"}),
        (
            LOOPBACK,
            {"host": "127.0.0.1", "origin": "https://a.example", "sec-fetch-site": "same-origin"},
        ),
    ],
)
def test_a_public_name_and_a_proxy(policy, headers):
    policy.check(headers)


@pytest.mark.parametrize("policy", [LOOPBACK, NETWORK, NAMED])
def test_other_sites_are_refused(policy):
    names = "other.example", "localhost.other.example", "127.0.0.1.other.example", "[", ""
    origins = "https://other.example", "null", "http://localhost:3000", "http://192.0.2.1:8000"
    for headers in (
        *(page_at(name) | {"sec-fetch-site": "same-origin"} for name in names),
        *({"host": "localhost:8000", "origin": origin} for origin in origins),
    ):
        with pytest.raises(RefusedError):
            policy.check(headers)


def test_every_route_is_guarded_and_the_refusal_names_the_flag(finder):
    body, remedy = png(painted.scene()), "--allowed_hosts=other.example"
    with serving(finder) as port:
        for path in "/", "/page.js", "/health", "/openapi.json", "/predict", "/preview":
            for headers in {"Host": f"other.example:{port}"}, {"Origin": "http://other.example"}:
                status, refusal = ask(port, path, body, headers)
                assert status == 403 and refusal["detail"].endswith(remedy)
    with serving(finder, AccessPolicy(allowed_hosts=["other.example"])) as port:
        assert ask(port, "/predict", body, page_at(f"other.example:{port}"))[0] == 200


def test_an_address_is_not_taken_for_a_name():
    with pytest.raises(SystemExit, match="no scheme, port or path"):
        zoo_command("serve", "--model=absent", "--allowed_hosts=https://zoo.example.com")
