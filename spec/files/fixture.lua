-- Small jobs in temporary folders, for the specs of the file system.
local assert = require "luassert"
local command = require "spec.support.command"

local fixture = {}

fixture.FORWARD = 'collector:forward("out", envelope)'
fixture.ECHO = 'collector:send("out", envelope.key, envelope.value)'
fixture.OFFSETS = 'collector:send("out", nil, envelope.offset .. ":" .. envelope.raw_value)'
fixture.COUNT = [[
  local totals = self.context.task:store "totals"
  totals:put(envelope.raw_value, (totals:get(envelope.raw_value) or 0) + 1)
  collector:send("out", envelope.raw_value, totals:get(envelope.raw_value))]]
fixture.STORES = "stores = { totals = {} }"

-- A job from `events` to `out` whose `process` has the given body. The options are:
--   serdes  fields of both streams      fields  more of the descriptor
--   more    more of the task's module   files   other files in the folder
function fixture.job(body, options)
  options = options or {}
  local folder = command.folder(options.files)
  command.write(folder .. "/job.lua", ([[
    return require("neap").application {
      name = "sample", task = "task", inputs = { events = { %s } }, outputs = { out = { %s } }, %s
    }]]):format(options.serdes or "", options.serdes or "", options.fields or ""))
  command.write(folder .. "/task.lua", ([[
    local Task = {}
    function Task:init(context) self.context = context end
    function Task:process(envelope, collector, coordinator) %s end
    %s
    return Task]]):format(body, options.more or ""))
  return folder
end

local function arguments(flags)
  local list = { "run", "." }
  for word in flags:gmatch "%S+" do list[#list + 1] = word end
  return list
end

function fixture.spawn(folder, flags, options)
  options = options or {}
  return command.spawn(arguments(flags), { cwd = folder, stdin = options.stdin, env = options.env })
end

function fixture.run(folder, flags, options)
  return fixture.spawn(folder, flags, options):wait()
end

-- Runs the job with `text` as the file of `events`.
function fixture.read(folder, text, flags)
  command.write(folder .. "/in.jsonl", text)
  return fixture.run(folder, "--input events=in.jsonl " .. (flags or ""))
end

-- Checks the exit status, and that the log holds each further text. Returns the standard output.
function fixture.expect(result, status, ...)
  assert.are.equal(status, result.status, result.stderr)
  for _, text in ipairs { ... } do assert.is_truthy(result.stderr:find(text, 1, true), result.stderr) end
  return result.stdout
end

function fixture.lines(list)
  return table.concat(list, "\n") .. "\n"
end

return fixture
