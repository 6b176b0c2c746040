local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local uv = require "luv"

local PASSWORD = "correct-horse-battery"

-- The specs themselves use the plain listener, as a super user. Jobs log in as ann, over TLS.
local PROPERTIES = [[
listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER_PORT@,SASL_SSL://127.0.0.1:@PORT2@
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=%s
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  user_ann="%s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
]]

describe("a broker with TLS, passwords and permissions", function()
  local broker, keys

  lazy_setup(function()
    keys = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-keys-XXXXXX"))
    local made = command.shell([[
      for name in broker stranger; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1 \
          -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt || exit
      done
      cat broker.key broker.crt >broker.pem]], { cwd = keys })
    assert(made.status == 0, made.stderr)
    broker = kafka.start_broker(PROPERTIES:format(keys .. "/broker.pem", PASSWORD))
    broker.admin:deny("ann", "create", "cluster", "kafka-cluster") -- That would cover every topic.
  end)

  lazy_teardown(function()
    if broker then broker:destroy() end
    command.remove(keys)
    command.clean_up()
  end)

  after_each(command.clean_up)

  local function counter()
    local job = kafka.job { broker = broker, task = kafka.COUNT, stores = { totals = {} }, config = {
      ["kafka.security.protocol"] = "sasl_ssl", ["kafka.ssl.ca.location"] = keys .. "/broker.crt",
      ["kafka.sasl.mechanism"] = "PLAIN", ["kafka.sasl.username"] = "ann", ["kafka.sasl.password"] = PASSWORD } }
    job.address = "127.0.0.1:" .. select(3, broker:ports())
    job:produce("input", { "a\t1" })
    return job
  end

  local function assert_fails(result, ...)
    assert.are.equal(1, result.status, result.stderr)
    for _, text in ipairs { ... } do assert.matches(text, result.stderr, 1, true) end
  end

  it("runs a job with state, and no log shows its password", function()
    local job, expected = counter(), { a = 1 }
    job:produce("input", kafka.keyed_lines(30000, 7, expected))
    local log = job:finish { ["kafka.debug"] = "security,conf,broker" }.stderr
    assert.are.same(expected, kafka.totals(log))
    assert.matches("sasl.password", log, 1, true)
    assert.is_nil(log:find(PASSWORD, 1, true))
  end)

  it("explains a wrong password without showing it", function()
    local result = counter():run { ["kafka.sasl.password"] = "wrong-donkey" }
    assert_fails(result, "cannot log in to Kafka", "kafka.sasl")
    assert.is_nil(result.stderr:find("wrong-donkey", 1, true))
  end)

  it("explains a certificate that is not trusted, or a file that is not there", function()
    assert_fails(counter():run { ["kafka.ssl.ca.location"] = keys .. "/stranger.crt" }, "certificate", "kafka.ssl")
    assert_fails(counter():run { ["kafka.ssl.ca.location"] = keys .. "/missing.crt" }, "ssl.ca.location")
  end)

  it("takes SCRAM, or says which librdkafka does", function()
    broker:tool("configs", { "--alter", "--entity-type", "users", "--entity-name", "ann",
      "--add-config", "SCRAM-SHA-256=[password=" .. PASSWORD .. "]" })
    local result = counter():run { ["kafka.sasl.mechanism"] = "SCRAM-SHA-256", ["kafka.debug"] = "generic" }
    local minor, patch = result.stderr:match "librdkafka v2%.(%d+)%.(%d+)"
    if minor * 100 + patch >= 601 then
      assert.are.same({ a = 1 }, kafka.totals(result.stderr))
    else
      assert_fails(result, "needs librdkafka 2.6.1")
    end
  end)

  for _, case in ipairs {
    { "read", "topic", "-input", "Read permission" },
    { "write", "topic", "-output", "Write" },
    { "write", "topic", "-1-totals-changelog", "Write" },
    { "create", "topic", "-1-", "Create permission" },
    { "read", "group", "-1", "Read permission on the group" },
    { "write", "transactional_id", "-1-", "Write permission on transactional ids" },
  } do
    local operation, resource, suffix, advice = table.unpack(case)
    it(("names the permission when it denies %s on the %s %s"):format(operation, resource, suffix), function()
      for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
        local job = counter()
        broker.admin:deny("ann", operation, resource, job.name .. suffix)
        local result = job:run { ["job.guarantee"] = guarantee }
        assert_fails(result, "grant this user the " .. advice)
        assert.is_nil(result.stderr:find "task.shutdown.ms", result.stderr)
        assert.are.equal(0, kafka.sum(job:committed "input"))
      end
    end)
  end

  it("is used all the same when it hides a topic's config", function()
    local job = counter()
    broker.admin:deny("ann", "describe_configs", "topic", job.name)
    local log = job:finish().stderr
    assert.matches("DescribeConfigs permission", log, 1, true)
    assert.are.same({ a = 1 }, kafka.totals(log))
  end)
end)
