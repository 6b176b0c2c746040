local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"
local json = require("neap").json

local expect = fixture.expect

after_each(command.clean_up)

local function job_sending(expression, config, files)
  files = files or {}
  files["task.lua"] = fixture.task(expression)
  return fixture.job(("config = { %s }"):format(config), files)
end

local function sent(result)
  return json.decode(expect(result, 0).stdout)
end

describe("config", function()
  it("takes topic.replication.factor only as an integer that Kafka could take", function()
    for factor, status in pairs { ["3"] = 0, ["${NEAP_SPEC_UNSET}"] = 0, ["0"] = 2, ["32768"] = 2, many = 2 } do
      local result = command.run { "check", job_sending "1", "--set", "topic.replication.factor=" .. factor }
      assert.are.equal(status, result.status, result.stderr)
      assert.are.equal(status == 2, result.stderr:find("topic.replication.factor", 1, true) ~= nil)
    end
  end)

  it("is layered as job file, then each --config, then --set, wherever the flags stand", function()
    local folder = job_sending('{ config:get "a", config:get "b", config:get "c", config:get "d" }',
      'a = "job", b = "job", c = "job", d = "job"', {
        ["first.json"] = '\xEF\xBB\xBF{"b": "first", "c": "first", "d": "first"}',
        ["second.json"] = '{"c": "second", "d": "second"}',
      })
    local result = fixture.run(folder, { "--set", "d=x=y", "--config", "first.json", "--config=second.json" })
    assert.are.same({ "job", "first", "second", "x=y" }, sent(result))
  end)

  it("expands variables, defaults and files", function()
    local folder = job_sending('{ config:get "a", config:get "b", config:get "c", config:get "d" }',
      'a = "<${WHO}>", b = "${NOBODY:-${WHO}}", c = "${file:word}", d = "$${WHO}"', { word = "${WHO}\n" })
    assert.are.same({ "<ann>", "ann", "${WHO}", "${WHO}" }, sent(fixture.run(folder, nil, { WHO = "ann" })))
  end)

  it("needs a variable to be set only to run", function()
    local folder = job_sending("1", '["task.commit.ms"] = "${NEAP_SPEC_UNSET}", ["kafka.linger.ms"] = "${X}"')
    expect(command.run { "check", folder }, 0)
    assert.matches("${NEAP_SPEC_UNSET}", expect(command.run { "describe", folder }, 0).stdout, 1, true)
    expect(fixture.run(folder, nil, { X = "5" }), 2, "task.commit.ms", "NEAP_SPEC_UNSET is not set")
  end)

  it("is not read again on a reload", function()
    local folder = job_sending('config:get "a" .. config:get "b"', 'a = "${file:word}"',
      { word = "old", ["more.json"] = '{"b": "old"}' })
    local process = fixture.start(folder, { "--config", "more.json" })
    assert.are.equal("oldold", process.ask())

    command.write(folder .. "/word", "new")
    command.write(folder .. "/more.json", '{"b": "new"}')
    command.write(folder .. "/task.lua", fixture.task 'config:get "a" .. "+" .. config:get "b"')
    process:signal "HUP"
    process:wait_for_log "reloaded"
    assert.are.equal("old+old", process.ask())
  end)

  it("sets the log's level and format", function()
    local folder = job_sending('print "noise" or require("neap").log.warn "signal" or 1', "")
    local log = expect(fixture.run(folder, { "--set", "log.format=json", "--set", "log.level=warn" }), 0).stderr
    local entries = command.records(log)
    assert.are.equal(1, #entries)
    assert.matches("signal", entries[1].message)
  end)
end)

describe("neap describe", function()
  it("prints JSON that runs, from anywhere, and that describes to itself", function()
    local folder = job_sending('config:get_number "app.ratio" * config:get_integer "app.count"', '["app.ratio"] = 0.1')
    local described = expect(command.run { "describe", folder, "--set", "app.count=5" }, 0).stdout
    assert.matches('"app.ratio": 0.1\n', described, 1, true)

    local path = command.write(command.folder() .. "/job.json", described)
    assert.are.equal(0.5, sent(command.run({ "run", path, "--input", "events=-" }, { stdin = "1\n" })).value)
    assert.are.equal(described, expect(command.run { "describe", path }, 0).stdout)
  end)

  it("keeps what the job file writes out of the JSON", function()
    local folder = fixture.job(nil, { ["job.lua"] = 'io.stdout:write "stray"\n' .. fixture.descriptor() })
    assert.are.equal("sample", json.decode(expect(command.run { "describe", folder }, 0, "stray").stdout).name)
  end)
end)

describe("a secret", function()
  local SECRETS = '["kafka.sasl.password"] = "hunter2-a", ["app.db"] = "postgres://ann:hunter2-b@db/shop"'

  local function expect_hidden(result, status, ...)
    expect(result, status, ...)
    assert.does_not.match("hunter2", result.stdout .. result.stderr)
    return result
  end

  it("is masked in the log and in errors, wherever it came from", function()
    local folder = job_sending([[print(config:get "kafka.sasl.password", config:get "app.db")
      or error(config:get "app.token" .. " " .. config:get "app.api_key")]], SECRETS .. ', ["app.token"] = "${T}"')
    local result = fixture.run(folder, { "--set", "app.api_key=hunter2-c" }, { T = "hunter2-d" })
    expect_hidden(result, 1, "postgres://ann:***@db/shop", "*** ***")
  end)

  it("is not echoed by a usage error", function()
    local folder = fixture.job(nil, { ["bad.json"] = '{"app.password" "hunter2"}' })
    for _, flags in ipairs {
      { "--set", "app.password:hunter2" },
      { "--sett=app.password=hunter2" },
      { "app.password=hunter2" },
      { "--config", "bad.json" },
    } do
      expect_hidden(fixture.run(folder, flags), 2)
    end
  end)

  it("is masked by describe, whose JSON then runs only once the secret is given again", function()
    local folder = job_sending("1", SECRETS)
    local path = command.write(folder .. "/job.json", expect_hidden(command.run { "describe", folder }, 0).stdout)
    local run = { "run", path, "--input", "events=-", "--set", "kafka.sasl.password=hunter2-a" }

    expect(command.run { "check", path }, 0)
    expect(command.run(run), 2, "'app.db' holds ***", "--set")
    expect_hidden(command.run { run, "--set", "app.db=sqlite:shop" }, 0)
  end)
end)
