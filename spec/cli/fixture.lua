-- Small jobs on disk, for the specs of the command.
local command = require "spec.support.command"

local fixture = {}

-- A job file with the input `events` and the output `out`. `fields` is Lua source, and wins over those.
function fixture.descriptor(fields)
  return ([[
    local job = { name = "sample", task = "task", inputs = { events = {} }, outputs = { out = {} } }
    for field, value in pairs { %s } do job[field] = value or nil end
    return require("neap").application(job)
  ]]):format(fields or "")
end

-- A task that sends `expression` for each message. It may use `value` and `config`.
function fixture.task(expression, more)
  return ([[
    local Task = {}
    function Task:init(context) self.config = context.job.config end
    function Task:process(envelope, collector)
      local value, config = envelope.value, self.config
      collector:send("out", nil, %s)
    end
    %s
    return Task
  ]]):format(expression, more or "")
end

-- A folder with such a job and task, and one event.
function fixture.job(fields, files)
  local all = { ["job.lua"] = fixture.descriptor(fields), ["task.lua"] = fixture.task "value", events = "1\n" }
  for name, text in pairs(files or {}) do all[name] = text end
  return command.folder(all)
end

-- Runs the folder's job on its events, printing bare values.
function fixture.run(folder, arguments, env)
  local flags = { "--input", "events=events", "--output-format", "values" }
  return command.run({ "run", ".", flags, arguments or {} }, { cwd = folder, env = env })
end

-- Asserts the exit status, and that standard error holds each text.
function fixture.expect(result, status, ...)
  local assert = require "luassert"
  assert.are.equal(status, result.status, result.stderr)
  for _, text in ipairs { ... } do assert.matches(text, result.stderr, 1, true) end
  return result
end

-- Starts the job on a pipe. Its `ask()` sends one event, and returns what the task made of it.
function fixture.start(folder, arguments, env)
  local process = command.spawn(
    { "run", ".", "--input", "events=-", arguments or {} },
    { cwd = folder, stdin = true, env = env }
  )
  local asked = 0
  function process.ask()
    asked = asked + 1
    process:write(asked .. "\n")
    return process:wait_for_records(asked)[asked].value
  end
  return process
end

return fixture
