"""A mock OpenID Connect provider on loopback."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import cast
from urllib.parse import parse_qsl, urlencode, urlparse

from joserfc import jwt
from joserfc.jwk import RSAKey


class MockOidcProvider(ThreadingHTTPServer):
    """Signs in every visitor, without a prompt, as the claims in `user`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(auto_kid=True)
        self.user = None  # the claims of the next ID token
        self.nonce = None
        self.redirect_params = {"code": "a"}  # of the redirect back to the dashboard


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = cast(MockOidcProvider, self.server)
        url = urlparse(self.path)
        if url.path == "/authorize":
            request_params = dict(parse_qsl(url.query))
            server.nonce = request_params["nonce"]
            self.send_response(302)
            query = urlencode(server.redirect_params | {"state": request_params["state"]})
            self.send_header("Location", f"{request_params['redirect_uri']}?{query}")
            self.end_headers()
        elif url.path == "/keys":
            self._send_json({"keys": [server.key.as_dict(private=False)]})
        else:
            paths = {"issuer": "", "authorization_endpoint": "/authorize", "token_endpoint": "/", "jwks_uri": "/keys"}
            self._send_json({name: server.url + path for name, path in paths.items()})

    def do_POST(self):
        server = cast(MockOidcProvider, self.server)
        now = int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"iss": server.url, "aud": "squall", "iat": now, "exp": now + 600, "nonce": server.nonce, "sub": "1"}
        token = jwt.encode({"alg": "RS256", "kid": server.key.kid}, claims | server.user, server.key)
        self._send_json({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def _send_json(self, payload):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())
