local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local kafka_secure = require "spec.support.kafka_secure"

local PASSWORD = kafka_secure.PASSWORD

describe("a broker with TLS, sign-in and permissions", function()
  local secure, broker, keys, current_folder

  lazy_setup(function()
    local installed = command.shell([[
      cd scripts/dev/lib && source common.sh && source install.sh && source librdkafka.sh && install_librdkafka current
    ]], { timeout_ms = 600000 })
    assert(installed.status == 0 or command.shell("command -v micromamba").status ~= 0, installed.stderr)
    current_folder = installed.status == 0 and command.lines(installed.stdout)[1] .. "/lib"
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
    if library == "current" and not current_folder then pending "the current librdkafka needs micromamba" end
    job.env = library == "current" and { LD_LIBRARY_PATH = current_folder } or nil
    return job:spawn(settings)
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

  describe("with kafka.oauth.token.command", function()
    local KEY = "kafka.oauth.token.command"
    local LIBRARIES = { "own", "current" }

    after_each(function() secure.issuer.lifetime_s = 3600 end)

    -- A command that prints what `jq_filter` makes of the issuer's answer. It adds a line to `folder`/runs, and fails
    -- while `folder`/broken exists.
    local function token_command(jq_filter)
      local folder = command.folder()
      return "sh " .. command.write(folder .. "/token.sh", ([[
        cd %s && echo >>runs
        if [ -e broken ]; then echo "the vault is sealed" >&2; exit 3; fi
        unset LD_LIBRARY_PATH
        curl -sS --noproxy '*' -u ann:%s -d grant_type=client_credentials %s/token | jq -r '%s']])
        :format(folder, PASSWORD, secure.issuer.url, jq_filter)), folder
    end

    local function count_runs(folder) return #command.lines(command.read(folder .. "/runs")) end

    for _, library in ipairs(LIBRARIES) do
      for form, jq_filter in pairs { ["a JWT"] = ".access_token", ["an OAuth answer"] = "." } do
        it(("runs it once for %s, which no log shows, on the %s librdkafka"):format(form, library), function()
          local script, folder = token_command(jq_filter)
          local result = run(library, { [KEY] = script, ["kafka.debug"] = "security,conf,broker,protocol" })
          assert_counts({ a = 1 }, result)
          assert.are.equal(1, count_runs(folder))
          assert_no_token(result.stderr)
        end)
      end
    end

    it("explains a token that the broker refuses, without showing it", function()
      local token = command.write(command.folder() .. "/token", "opaque-donkey\n")
      local result = run("own", { [KEY] = "cat " .. token })
      assert_fails(result, "invalid_token", KEY)
      assert.is_nil(result.stderr:find("opaque-donkey", 1, true))
    end)

    it("keeps back the complaint of a command that printed its token and then failed", function()
      local token = command.write(command.folder() .. "/token", "opaque-donkey\n")
      local result = run("own", { [KEY] = ("cat %s; cat %s >&2; exit 3"):format(token, token) })
      assert_fails(result, KEY, "status 3")
      assert.is_nil(result.stderr:find("opaque-donkey", 1, true))
    end)

    it("does not start if the command fails, prints nothing or hangs", function()
      local cases = {
        { "echo the vault is sealed | tr a-z A-Z >&2; exit 3", "status 3", "THE VAULT IS SEALED" },
        { "true", "no token" },
        { "sleep 600", "10 s" },
      }
      for _, case in ipairs(cases) do case.process = secure:counter { [KEY] = case[1] }:spawn() end
      for _, case in ipairs(cases) do assert_fails(case.process:wait(), KEY, table.unpack(case, 2)) end
    end)

    it("renews short tokens, and waits for sign-in while the command fails", function()
      secure.issuer.lifetime_s = 5
      local runs = {}
      for i, library in ipairs(LIBRARIES) do
        local script, folder = token_command(i == 1 and ".access_token" or ".")
        local job = secure:counter { [KEY] = script, ["job.guarantee"] = "exactly_once" }
        runs[i] = { job = job, folder = folder, process = spawn(library, job, { "--admin", 0 }) }
      end
      local function each(step)
        for _, one in ipairs(runs) do step(one.job, one.process, one.folder) end
      end
      local function outlive_tokens()
        local expired_s = os.time() + secure.issuer.lifetime_s + 1
        command.wait_until(function() return os.time() >= expired_s end)
        each(function(job) job:produce("input", { "a\t1" }) end)
      end

      each(function(job, process) job:await_checkpoint(process) end)
      outlive_tokens()
      each(function(job, process, folder)
        job:await_checkpoint(process)
        assert.is_true(count_runs(folder) >= 2)
        command.write(folder .. "/broken", "")
      end)

      outlive_tokens()
      each(function(_, process)
        process:wait_for_log "the vault is sealed"
        local url = process:stderr():match "http://127%.0%.0%.1:%d+" .. "/status"
        local wait = kafka.await(process, function()
          local status = command.run({ "-s", "--noproxy", "*", url }, { program = "curl" }).stdout
          return status:match '"waiting_for":%s*(%b{})'
        end, "a wait")
        assert.matches("sign_in.*status 3", wait)
        assert.not_matches("vault", wait)
      end)

      secure.issuer.lifetime_s = 3600
      each(function(_, _, folder) command.remove(folder .. "/broken") end)
      each(function(job, process)
        job:await_checkpoint(process)
        local result = process:stop()
        assert.are.equal(0, result.status, result.stderr)
        assert.are.same({ "1", "2", "3" }, job:values "output")
        assert_no_token(result.stderr)
      end)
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
