-- A real broker with TLS and permissions, on which jobs sign in as ann: by PLAIN, by SCRAM, or with a token from a stub
-- issuer. The specs themselves use the plain listener, as a super user.
--
--   local secure = kafka_secure.start()
--   local job = secure:counter(secure:password "PLAIN")
--   secure:destroy()
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local oidc_issuer = require "spec.support.oidc_issuer"
local uv = require "luv"

local kafka_secure = { PASSWORD = "correct-horse-battery" }

-- With connections.max.reauth.ms, a connection also ends when its token does.
local PROPERTIES = [[
listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER_PORT@,SASL_SSL://127.0.0.1:@PORT2@
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=$KEYS/broker.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
$LISTENER.plain.sasl.jaas.config=$MODULES.plain.PlainLoginModule required user_ann="$PASSWORD";
$LISTENER.scram-sha-256.sasl.jaas.config=$MODULES.scram.ScramLoginModule required;
$LISTENER.scram-sha-512.sasl.jaas.config=$MODULES.scram.ScramLoginModule required;
$LISTENER.oauthbearer.sasl.jaas.config=$MODULES.oauthbearer.OAuthBearerLoginModule required;
$LISTENER.oauthbearer.sasl.server.callback.handler.class=$MODULES.oauthbearer.OAuthBearerValidatorCallbackHandler
$LISTENER.oauthbearer.connections.max.reauth.ms=600000
sasl.oauthbearer.jwks.endpoint.url=$ISSUER/jwks
sasl.oauthbearer.expected.issuer=$ISSUER
sasl.oauthbearer.expected.audience=$AUDIENCE
]]

local Secure = {}
Secure.__index = Secure

local function start_broker(self)
  -- Kafka fetches keys only from the URLs in this system property.
  uv.os_setenv("JDK_JAVA_OPTIONS", "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" .. self.issuer.url .. "/jwks")
  self.broker = kafka.start_broker((PROPERTIES:gsub("%$(%u+)", {
    LISTENER = "listener.name.sasl_ssl", MODULES = "org.apache.kafka.common.security", KEYS = self.keys,
    PASSWORD = kafka_secure.PASSWORD, ISSUER = self.issuer.url, AUDIENCE = oidc_issuer.AUDIENCE })))
  uv.os_unsetenv "JDK_JAVA_OPTIONS"
  self.address = "127.0.0.1:" .. select(3, self.broker:ports())
  self.broker.admin:deny("ann", "create", "cluster", "kafka-cluster") -- That would cover every topic.
  for _, bits in ipairs { 256, 512 } do
    self.broker:tool("configs", { "--alter", "--entity-type", "users", "--entity-name", "ann",
      "--add-config", ("SCRAM-SHA-%d=[password=%s]"):format(bits, kafka_secure.PASSWORD) })
  end
end

-- `keys` is a folder with the broker's certificate, broker.crt, and with stranger.crt. broker.pem has its key too.
function kafka_secure.start()
  local self = setmetatable({ keys = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-keys-XXXXXX")) }, Secure)
  local made = command.shell([[
    for name in broker stranger; do
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1 \
        -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt || exit
    done
    cat broker.key broker.crt >broker.pem]], { cwd = self.keys })
  assert(made.status == 0, made.stderr)
  self.issuer = oidc_issuer.start(self.keys, "ann", kafka_secure.PASSWORD)
  local started, problem = pcall(start_broker, self)
  if started then return self end
  self:destroy()
  error(problem, 0)
end

function Secure:destroy()
  if self.broker then self.broker:destroy() end
  self.issuer:close()
  command.remove(self.keys)
end

-- These give the config for signing in.
function Secure.password(_, mechanism)
  return { ["kafka.sasl.mechanism"] = mechanism, ["kafka.sasl.username"] = "ann",
    ["kafka.sasl.password"] = kafka_secure.PASSWORD }
end

function Secure:oidc()
  return { ["kafka.sasl.mechanism"] = "OAUTHBEARER", ["kafka.sasl.oauthbearer.method"] = "oidc",
    ["kafka.sasl.oauthbearer.client.id"] = "ann", ["kafka.sasl.oauthbearer.client.secret"] = kafka_secure.PASSWORD,
    ["kafka.sasl.oauthbearer.token.endpoint.url"] = self.issuer.url .. "/token" }
end

-- A job that runs kafka.COUNT with this config, over TLS. Its input holds one record, with the key "a".
function Secure:counter(config)
  config["kafka.security.protocol"], config["kafka.ssl.ca.location"] = "sasl_ssl", self.keys .. "/broker.crt"
  local job = kafka.job { broker = self.broker, task = kafka.COUNT, stores = { totals = {} }, config = config }
  job.address = self.address
  job:produce("input", { "a\t1" })
  return job
end

return kafka_secure
