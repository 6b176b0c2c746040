local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local kafka_secure = require "spec.support.kafka_secure"
local uv = require "luv"

local PASSWORD = kafka_secure.PASSWORD

describe("a broker with TLS, sign-in and permissions", function()
  local secure, broker, keys, current_folder

  lazy_setup(function()
    local installed = command.shell([[
      cd scripts/dev/lib && source common.sh && source install.sh && source librdkafka.sh && install_librdkafka current
    ]], { timeout_ms = 600000 })
    assert(installed.status == 0, installed.stderr)
    current_folder = command.lines(installed.stdout)[1] .. "/lib"
    secure = kafka_secure.start()
    broker, keys = secure.broker, secure.keys
  end)

  lazy_teardown(function()
    if secure then secure:destroy() end
    command.clean_up()
  end)

  after_each(command.clean_up)

  local function counter() return secure:counter(secure:password "PLAIN") end

  -- Starts a job on the "current" librdkafka, or on the build's "own".
  local function spawn(library, job, settings)
    if library == "own" then return job:spawn(settings) end
    local before = os.getenv "LD_LIBRARY_PATH"
    uv.os_setenv("LD_LIBRARY_PATH", current_folder)
    local process = job:spawn(settings)
    uv.os_unsetenv "LD_LIBRARY_PATH"
    if before then uv.os_setenv("LD_LIBRARY_PATH", before) end
    return process
  end

  local function run(library, config)
    return spawn(library, secure:counter(config), { "--until", "end" }):wait()
  end

  local function assert_counts(expected, result)
    assert.are.equal(0, result.status, result.stderr)
    assert.are.same(expected, kafka.totals(result.stderr))
  end

  local function assert_fails(result, ...)
    assert.are.equal(1, result.status, result.stderr)
    for _, text in ipairs { ... } do assert.matches(text, result.stderr, 1, true) end
  end

  local function assert_no_token(log)
    assert.is_true(#secure.issuer.tokens > 0)
    for _, token in ipairs(secure.issuer.tokens) do
      for part in token:gmatch "%.([^.]+)" do assert.is_nil(log:find(part, 1, true), "the log shows a token") end
    end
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
    local result = counter():run { ["kafka.sasl.mechanism"] = "SCRAM-SHA-256" }
    local minor, patch = command.run("--version").stdout:match "librdkafka 2%.(%d+)%.(%d+)"
    if minor * 100 + patch >= 601 then
      assert_counts({ a = 1 }, result)
    else
      assert_fails(result, "needs librdkafka 2.6.1")
    end
  end)

  describe("on the current librdkafka", function()
    for _, mechanism in ipairs { "SCRAM-SHA-256", "SCRAM-SHA-512" } do
      it("takes " .. mechanism, function()
        assert_counts({ a = 1 }, run("current", secure:password(mechanism)))
      end)
    end

    it("explains a wrong SCRAM password without showing it", function()
      local config = secure:password "SCRAM-SHA-512"
      config["kafka.sasl.password"] = "wrong-donkey"
      local result = run("current", config)
      assert_fails(result, "to Kafka", "invalid credentials", "kafka.sasl")
      assert.is_nil(result.stderr:find "wrong%-donkey" or result.stderr:find "needs librdkafka", result.stderr)
    end)

    it("takes OIDC, and no log shows the secret or a token", function()
      local config = secure:oidc()
      config["kafka.debug"] = "security,conf,broker"
      local result = run("current", config)
      assert_counts({ a = 1 }, result)
      assert.is_nil(result.stderr:find(PASSWORD, 1, true))
      assert_no_token(result.stderr)
    end)

    it("says that the issuer refused a wrong OIDC secret, without showing it", function()
      local config = secure:oidc()
      config["kafka.sasl.oauthbearer.client.secret"] = "wrong-donkey"
      local result = run("current", config)
      assert_fails(result, "invalid_client", "kafka.sasl")
      assert.is_nil(result.stderr:find("wrong-donkey", 1, true))
    end)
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
