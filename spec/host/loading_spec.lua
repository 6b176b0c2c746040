local command = require "spec.support.command"
local json = require("neap").json
local script = require "spec.support.script"
local testing = require "neap.testing"
local run, mentions = script.run, script.mentions

local JOB = [[return require("neap").application {
  name = "spec", task = "task", inputs = { lines = {} }, outputs = { out = {} },
}]]
local TASK = [[return { process = function(_, _, collector) collector:send("out", nil, (require "lib.answer")) end }]]

local function answer_of(path)
  local job <close> = testing.start(path)
  job:send("lines", nil, 1)
  return script.sent(job)[1]
end

describe("loading a job", function()
  after_each(script.close_all)
  after_each(command.clean_up)

  it("finds modules beside the job file, as files or folders, before any installed one", function()
    local folder = command.folder {
      ["job.lua"] = JOB, ["task.lua"] = TASK, ["lib/answer/init.lua"] = "return require 'say'",
      ["say.lua"] = "return 'ours, not the one that busted installs'",
    }
    for _, path in ipairs { folder, folder .. "/", folder .. "/job.lua" } do
      assert.are.equal("ours, not the one that busted installs", answer_of(path))
    end
  end)

  it("finds installed modules, in Lua and in C", function()
    assert.are.same({ "table", 3 }, run(script.start(), "{ type(require 'say'), require('lpeg').match('ab', 'abc') }"))
  end)

  it("passes over a byte order mark and a first line that starts with #", function()
    assert.are.equal(2, answer_of(command.folder {
      ["job.lua"] = "\xEF\xBB\xBF" .. JOB, ["task.lua"] = TASK,
      ["lib/answer.lua"] = "#!/usr/bin/env lua\r\nreturn debug.getinfo(1, 'l').currentline",
    }))
  end)

  it("looks beside a described job first, and then where it was described", function()
    local origin = command.folder { ["job.lua"] = JOB, ["task.lua"] = TASK, ["lib/answer.lua"] = "return 'origin'" }
    local described = command.run { "describe", origin }.stdout
    assert.are.equal(origin, json.decode(described).directory)
    local elsewhere = command.folder { ["job.json"] = described }
    assert.are.equal("origin", answer_of(elsewhere .. "/job.json"))
    command.write(elsewhere .. "/lib/answer.lua", "return 'beside'")
    assert.are.equal("beside", answer_of(elsewhere .. "/job.json"))
  end)

  it("goes back to the very source that it had, though the files have changed", function()
    local folder = command.folder { ["job.lua"] = JOB, ["task.lua"] = TASK, ["lib/answer.lua"] = "return 'old'" }
    local job <close> = testing.start(folder)
    job:send("lines", nil, 1)
    local hash = job:status().code_hash
    command.write(folder .. "/task.lua", "return { process = print, init = error }")
    command.remove(folder .. "/lib")
    assert.is_nil(job:reload())
    job:send("lines", nil, 1)
    assert.are.same({ "old", "old" }, script.sent(job))
    assert.are.equal(hash, job:status().code_hash)

    command.write(folder .. "/task.lua", "return { process = function() end }")
    assert.is_true(job:reload())
    assert.are_not.equal(hash, job:status().code_hash)
  end)

  describe("refuses", function()
    local function with(fields)
      return (JOB:gsub("name =", fields .. ", name ="))
    end
    for name, case in pairs {
      ["a job file that returns nothing"] = { { job = "local x" }, "job.lua: a job file must end with `return" },
      ["an empty job file"] = { { job = " \n" }, "job.lua:1: the file is empty" },
      ["a job file in UTF-16"] = { { job = "\xFF\xFEr\0" }, "save it as UTF-8" },
      ["a job file that raises"] = { { job = "\nassert(false, 'no')" }, "job.lua:2: no" },
      ["a descriptor that is no table"] = { { job = "require('neap').application 'x'" }, "job.lua:1:", "a table" },
      ["a function in the descriptor"] = { { job = with "config = { x = { print } }" }, "plain data", "config", "x" },
      ["an unknown field"] = { { job = with "stroes = {}" }, "stroes", "stores" },
      ["a field that Neap sets"] = { { job = with "plan = {}" }, "unknown field 'plan'" },
      ["a factory that is given as a table"] =
        { { job = JOB .. ":with_application_task_context_factory {}" }, "job.lua:", "name of its module" },
      ["a missing task"] = { { task = false }, "task module 'task' was not found", "task.lua" },
      ["a task that does not compile"] = { { task = "\n\nreturn {" }, "task.lua:3:" },
      ["an empty task"] = { { task = "" }, "task.lua:1: the file is empty" },
      ["an empty helper"] = { { task = "require 'helper'", helper = "" }, "helper.lua:1: the file is empty" },
      ["a missing helper"] = { { task = "\nrequire 'helper'" }, "task.lua:2: module 'helper' not found" },
      ["a task that is not returned"] = { { task = "local Task = {}" }, "task.lua:", "does it end with `return`" },
      ["a task with no process"] = { { task = "return {}" }, "task.lua:", "has neither" },
      ["a task with process and put"] = { { task = "return { process = print, put = print }" }, "has both" },
      ["a method that is no function"] = { { task = "return { process = print, window = 5 }" }, "'window'", "number" },
      ["a factory with no create"] =
        { { job = with "task_context = 'extra'", extra = "return {}" }, "extra.lua:", "function 'create'" },
      ["an input's serde with no decode"] = {
        { job = with "config = { ['streams.lines.key'] = 'extra' }", extra = "return { encode = print }" },
        "extra.lua:", "function 'decode'",
      },
      ["an output's serde with no encode"] = {
        { job = with "config = { ['streams.out.key'] = 'extra' }", extra = "return { decode = print }" },
        "extra.lua:", "function 'encode'",
      },
      ["a store's serde with no decode"] = {
        { job = with "stores = { s = { value = 'extra' } }", extra = "return { encode = print }" },
        "extra.lua:", "function 'decode'",
      },
      ["a misspelt serde"] = { { job = with "stores = { s = { value = 'jsno' } }" }, "'jsno'", "json" },
      ["a remote table with no get"] =
        { { job = with "tables = { t = { module = 'extra' } }", extra = "return {}" }, "extra.lua:", "function 'get'" },
    } do
      it(name, function()
        local modules = { job = JOB, task = TASK }
        for module, source in pairs(case[1]) do modules[module] = source end
        mentions(script.failure(testing.start, "job.lua", { modules = modules }), table.unpack(case, 2))
      end)
    end

    it("a job that is not there, or is described wrongly", function()
      local folder = command.folder {
        ["torn.json"] = '{"name":', ["list.json"] = "[{}]", ["new.json"] = '{"version":2}',
      }
      mentions(script.failure(testing.start, folder), folder .. "/job.lua: no such file")
      mentions(script.failure(testing.start, folder .. "/torn.json"), "torn.json: ")
      mentions(script.failure(testing.start, folder .. "/list.json"), "is a JSON object")
      mentions(script.failure(testing.start, folder .. "/new.json"), "version")
    end)
  end)
end)

describe("a script", function()
  after_each(script.close_all)
  after_each(command.clean_up)

  it("prints to the log, and leaves standard output to the data", function()
    local folder = command.folder { ["job.lua"] = "print 'loading'\n" .. JOB, ["task.lua"] = [[
      local log = require("neap").log
      return { process = function(_, _, collector)
        print("printed", 1, nil); io.write "written\n"; log.debug "unseen"; log.warn("warned", true)
        collector:send("out", nil, "data")
      end }
    ]] }
    local result = command.run({ "run", folder, "--input", "lines=-", "--output-format", "values" }, { stdin = "1\n" })
    assert.are.equal('"data"\n', result.stdout)
    mentions(result.stderr, "loading", "printed\t1\tnil", "written", "warned true")
    assert.is_nil(result.stderr:find "unseen")
  end)

  it("has coroutines that behave as Lua's own", function()
    assert.are.same({
      { true, 3 }, { true, "x", "y" }, { false, "cannot resume dead coroutine" }, { false, { 7 } }, true,
      { false, "cannot resume non-suspended coroutine" },
    }, run(script.start(), [[
      local co = coroutine.create(function(a, b) return coroutine.yield(a + b) end)
      return {
        { coroutine.resume(co, 1, 2) }, { coroutine.resume(co, "x", "y") }, { coroutine.resume(co) },
        { pcall(coroutine.wrap(error), { 7 }) }, coroutine.close(co), { coroutine.resume((coroutine.running())) },
      }
    ]]))
  end)
end)

describe("the neap module", function()
  it("works with no job", function()
    local neap = require "neap"
    assert.is_true(math.abs(neap.now_ms() // 1000 - os.time()) < 60)
    assert.are.equal("geo", neap.application({}):with_application_container_context_factory("geo").container_context)
    assert.are.equal(5, neap.retry(5).delay_ms)
    assert.are_not.equal(neap.CURRENT_TASK, neap.ALL_TASKS_IN_CONTAINER)
  end)
end)
