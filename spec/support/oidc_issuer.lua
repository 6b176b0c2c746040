-- A stub OpenID Connect issuer on loopback: the client-credentials grant at /token, and its key at /jwks. It runs while
-- a spec waits.
--
--   local issuer = oidc_issuer.start(folder, "ann", secret)
--   issuer.lifetime_s = 5    -- of the tokens from now on
--   issuer.tokens            -- all that it has given out
local command = require "spec.support.command"
local json = require("neap").json
local uv = require "luv"

local oidc_issuer = { AUDIENCE = "kafka" }

local Issuer = {}
Issuer.__index = Issuer

-- What a shell command prints for this input. It blocks, since it is called from the event loop.
local function filter(self, script, input)
  command.write(self.folder .. "/input", input)
  local pipe <close> = assert(io.popen(("cd '%s' && (%s) <input"):format(self.folder, script)))
  return pipe:read "a"
end

local BASE64URL = "basenc --base64url -w 0 | tr -d ="

local function sign(self)
  local now_s = os.time()
  local header = json.encode { alg = "RS256", typ = "JWT", kid = "only" }
  local claims = json.encode { iss = self.url, aud = oidc_issuer.AUDIENCE, sub = self.client, iat = now_s,
    exp = now_s + self.lifetime_s, jti = tostring(#self.tokens) }
  -- librdkafka ends the decoded claims only with the zeros of base64's padding, and AddressSanitizer sees it read on.
  if #claims % 3 == 0 then claims = claims .. " " end
  local signed = filter(self, BASE64URL, header) .. "." .. filter(self, BASE64URL, claims)
  return signed .. "." .. filter(self, "openssl dgst -sha256 -sign issuer.key | " .. BASE64URL, signed)
end

local function answer(self, head, body)
  if head:find "^GET /jwks " then return "200 OK", self.jwks end
  if not head:find "^POST /token " then return "404 Not Found", { error = "not_found" } end
  if head:match "\r\n[Aa]uthorization: Basic (%S+)" ~= self.credentials then
    return "401 Unauthorized", { error = "invalid_client" }
  end
  if not body:find "grant_type=client_credentials" then return "400 Bad Request", { error = "invalid_request" } end
  local token = sign(self)
  table.insert(self.tokens, token)
  return "200 OK", { access_token = token, token_type = "Bearer", expires_in = self.lifetime_s }
end

local function accept(self)
  local client, request = uv.new_tcp(), ""
  self.server:accept(client)
  client:read_start(function(_, bytes)
    if not bytes then return client:close() end
    request = request .. bytes
    local head, body = request:match "^(.-\r\n)\r\n(.*)"
    if not head or #body < tonumber(head:lower():match "\ncontent%-length: (%d+)" or 0) then return end
    client:read_stop()
    local status, content = answer(self, head, body)
    content = json.encode(content)
    client:write(("HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s")
      :format(status, #content, content), function() client:close() end)
  end)
end

-- It knows one client, and keeps its key in `folder`.
function oidc_issuer.start(folder, client, secret)
  local self = setmetatable({ folder = folder, client = client, lifetime_s = 3600, tokens = {} }, Issuer)
  self.credentials = filter(self, "base64 -w 0", client .. ":" .. secret)
  local modulus = filter(self, "openssl genrsa -out issuer.key 2048 && openssl rsa -in issuer.key -noout -modulus"
    .. " | cut -d = -f 2 | basenc --base16 -d | " .. BASE64URL, "")
  self.jwks = { keys = { { kty = "RSA", alg = "RS256", use = "sig", kid = "only", n = modulus, e = "AQAB" } } }
  self.server = uv.new_tcp()
  assert(self.server:bind("127.0.0.1", 0))
  assert(self.server:listen(64, function() accept(self) end))
  self.port = self.server:getsockname().port
  self.url = "http://127.0.0.1:" .. self.port
  return self
end

function Issuer:close()
  self.server:close()
  uv.run "nowait"
end

return oidc_issuer
