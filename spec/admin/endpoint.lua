-- Runs a job on a followed file with --admin, and talks HTTP to it.
local command = require "spec.support.command"
local neap = require "neap"
local socket = require "socket"

local endpoint = {}

local PATIENCE_SECONDS = 60

local JOB = [[
return require("neap").application {
  name = "watched", task = "task", inputs = { events = {} }, outputs = { results = {} },
  config = { ["app.password"] = "correct-horse-battery" },
}
]]

endpoint.ECHO = [[
return { process = function(_, envelope, collector)
  if envelope.value.fail then error(envelope.value.fail) end
  collector:send("results", nil, envelope.value)
end }
]]

local Job = {}
Job.__index = Job

function Job:connect()
  local connection = assert(socket.connect("127.0.0.1", self.port))
  connection:settimeout(PATIENCE_SECONDS)
  return connection
end

-- Reads one answer: { code = , headers = , body = }.
function endpoint.receive(connection, is_head)
  local answer = { code = tonumber(assert(connection:receive()):match "^HTTP/1%.%d (%d+)"), headers = {} }
  for line in function() return assert(connection:receive()) end do
    if line == "" then break end
    local name, value = line:match "^(.-): (.*)"
    answer.headers[name:lower()] = value
  end
  answer.body = is_head and "" or assert(connection:receive(tonumber(answer.headers["content-length"])))
  return answer
end

function Job:request(method, path, headers, connection)
  connection = connection or self:connect()
  local lines = { ("%s %s HTTP/1.1"):format(method, path) }
  for name, value in pairs(headers or { Host = "localhost" }) do lines[#lines + 1] = name .. ": " .. value end
  assert(connection:send(table.concat(lines, "\r\n") .. "\r\n\r\n"))
  local answer = endpoint.receive(connection, method == "HEAD")
  connection:close()
  return answer
end

function Job:get(path)
  return self:request("GET", path)
end

function Job:status()
  return neap.json.decode(self:get("/status").body)
end

function Job:wait_for_status(condition, what)
  return self.process:wait_until(function()
    local status = self:status()
    return condition(status) and status
  end, what)
end

function Job:wait_until_ready()
  self.process:wait_until(function() return self:get("/readyz").code == 200 end, "readiness")
  return self
end

-- The endpoint answers before the job has any task.
function Job:wait_until_held()
  return self:wait_for_status(function(status)
    return status.tasks[1] and status.tasks[1].state == "held"
  end, "a held task")
end

-- Returns the first /metrics that holds `text`.
function Job:wait_for_metric(text)
  return self.process:wait_until(function()
    local body = self:get("/metrics").body
    return body:find(text, 1, true) and body
  end, text)
end

function Job:send(value)
  command.append(self.folder .. "/events.jsonl", neap.json.encode(value) .. "\n")
end

function Job:reload(task)
  command.write(self.folder .. "/task.lua", task)
  self.process:signal "HUP"
end

function Job:stop()
  local result = self.process:stop()
  assert(result.status == 0, result.stderr)
end

-- Counts by the second, in the time of each value's `at`.
endpoint.WINDOWS = [[
return function(graph)
  graph:input("events", { timestamp = function(event) return event.at end })
    :window("seconds", require("neap").tumbling(1000, { grace_ms = 0 }))
    :aggregate(function() return 0 end, function(count) return count + 1 end)
    :send_to "results"
end
]]

function endpoint.folder(task)
  local job = task == endpoint.WINDOWS and JOB:gsub("task =", "streams =") or JOB
  return command.folder { ["job.lua"] = job, ["task.lua"] = task, ["events.jsonl"] = "" }
end

-- `task` is the source of the task's module, and `arguments` are more for the command.
function endpoint.start(task, arguments)
  local folder = endpoint.folder(task)
  local process = command.spawn({
    "run", ".", "--input", "events=events.jsonl", "--until", "never", "--set", "task.on.error=hold", "--admin", "0",
    arguments or {},
  }, { cwd = folder })
  local port = process:wait_until(function() return process:stderr():match "http://127%.0%.0%.1:(%d+)/" end, "the port")
  return setmetatable({ folder = folder, process = process, port = tonumber(port) }, Job)
end

-- The path of the first of these programs that is installed.
function endpoint.find_program(...)
  for _, name in ipairs { ... } do
    local found = command.shell("command -v " .. name)
    if found.status == 0 then return command.lines(found.stdout)[1] end
  end
end

return endpoint
