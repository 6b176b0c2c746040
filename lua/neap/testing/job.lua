-- The job that a spec holds. neap/meta/testing.lua describes its methods.
local core = require "neap.core"
local json = require("neap").json
local StoreView = require "neap.testing.store"
local check = require "neap.testing.check"
local http = require "neap.testing.http"
local records = require "neap.testing.records"

local Job = {}
Job.__index = Job
Job.__name = "neap.TestJob"

local MOST_PARTITIONS = 1024
local ENDS_INPUTS = { never = false, ["end"] = true, ["caught-up"] = true }
local RESTART_OPTIONS = { config = "table", modules = "table", http = "function", records = "table",
  run_until = "string" }
local LONGEST_WAIT_MS = 60 * 60 * 1000

---@param job any
---@return table
local function rig_of(job)
  if getmetatable(job) ~= Job then check.fail "call a job's methods with a colon, as in job:send(...)" end
  if not job.rig then check.fail "the job is closed" end
  return job.rig
end

---For a method that changes the job.
---@param job any
---@return table
local function idle_rig_of(job)
  local rig = rig_of(job)
  if job.is_answering then check.fail "the stand-in may look at the job, but not run or change it" end
  return rig
end

---@param job any
---@return table
local function running_rig_of(job)
  local rig = idle_rig_of(job)
  if not rig:is_running() then check.fail "the job is not running: call restart first" end
  return rig
end

---The spec's line goes first, since busted's assertions strip the first position from an error.
---@param succeeded boolean?
---@param reason string?
local function expect(succeeded, reason)
  if not succeeded then check.fail("%s", reason) end
end

---Runs the job until it is idle, with the clock at `target_ms`, and answers its requests on the way.
---@param job table
---@param target_ms? integer # default: now
---@return any? problem # the stand-in's first error, which the job's error policy cannot hide
---@return string? failure # the job's
local function run_quietly(job, target_ms)
  local rig, problem = job.rig, nil
  while true do
    local succeeded, failure = rig:run(target_ms or rig:now_ms())
    if not succeeded or not rig:request() then return problem, failure end
    job.is_answering = true
    local latest = http.answer_all(rig, job.stand_in)
    job.is_answering, problem = false, problem or latest
  end
end

---@param problem any?
---@param failure string?
local function report(problem, failure)
  if problem then error(problem, 0) end
  expect(not failure, failure)
end

---@param job table
---@param target_ms? integer
local function run(job, target_ms)
  report(run_quietly(job, target_ms))
end

---Runs the job, and moves the clock from one deadline to the next for as long as `must_wait` says.
---@param job table
---@param must_wait fun(rig: table): boolean
---@return any? problem
---@return string? failure
local function wait_while(job, must_wait)
  local rig = job.rig
  local began_ms, problem, failure = rig:now_ms(), run_quietly(job)
  while not failure and rig:is_running() and must_wait(rig) do
    if rig:deadline_ms() - began_ms > LONGEST_WAIT_MS then
      return problem, "calls were still waiting after an hour of the job's time: move the clock with job:advance"
    end
    local latest
    latest, failure = run_quietly(job, rig:deadline_ms())
    problem = problem or latest
  end
  return problem, failure
end

---@param base table
---@param changes? table
---@return table
local function overlay(base, changes)
  local merged = {}
  for _, layer in ipairs { base, changes } do
    for name, value in pairs(layer) do
      merged[name] = value
    end
  end
  return merged
end

---@param base table<string, string>
---@param changes any
---@return table<string, string>
local function overlay_modules(base, changes)
  check.type(changes, "table nil", "the modules")
  local merged = overlay(base)
  for name, source in pairs(changes or {}) do
    check.type(name, "string", "a module's name")
    check.type(source or nil, "string nil", ("the source of module '%s'"):format(name))
    -- No `require` would ask for "lib/geo.lua", so it would stand in for nothing, in silence.
    merged[name:gsub("%.lua$", ""):gsub("/", ".")] = source or nil
  end
  return merged
end

---Learns the streams and stores of the code that now runs.
---@param job table
local function describe(job)
  local description = job.rig:describe()
  job.inputs, job.sendable, job.outputs, job.stores, job.task_count = {}, {}, {}, {}, 0
  for _, source in ipairs(description.sources) do
    if source.role ~= "changelog" then job.sendable[source.id] = job.sendable[source.id] or source end
    if source.role == "input" or source.role == "repartition" then
      job.inputs[source.id] = source
      job.task_count = math.max(job.task_count, source.partitions)
    end
  end
  for _, output in ipairs(description.outputs) do
    job.outputs[output.id] = output
  end
  local reserved = {} -- Neap's own stores can be read, but errors do not list them.
  for _, store in ipairs(description.stores) do
    (store.role == "reserved" and reserved or job.stores)[store.id] = store
  end
  setmetatable(job.stores, { __index = reserved })
end

---@param job table
---@param options table
local function launch(job, options)
  local rig, run_until = job.rig, options.run_until or "never"
  local ends_inputs = check.find(ENDS_INPUTS, run_until, "run_until")
  local modules, config = overlay_modules(job.modules, options.modules), overlay(job.config, options.config)
  for key in pairs(config) do
    check.type(key, "string", "a config key")
  end
  local encoded, config_json = pcall(json.encode, config)
  if not encoded then check.fail("the config: %s", config_json) end

  if rig:is_running() then job:stop() end
  local launched, reason = rig:launch(job.path, modules, config_json, run_until == "caught-up")
  if not launched then check.fail("the job is invalid: %s", reason) end
  job.modules, job.config, job.stand_in = modules, config, options.http or job.stand_in
  describe(job)

  for name, list in pairs(options.records or {}) do
    records.append_all(rig, check.find(job.sendable, name, "input or table"), list)
  end
  if ends_inputs then rig:end_inputs() end
  run(job)
end

---@param path string
---@param options table
---@return table
function Job.start(path, options)
  local partitions = options.partitions or 1
  local by_topic = type(partitions) == "table" and partitions
  local rig = core.new_rig(by_topic and 1 or check.range(partitions, 1, MOST_PARTITIONS, "partitions"),
    options.now_ms or 0)
  for topic, count in pairs(by_topic or {}) do
    check.type(topic, "string", "a topic in partitions")
    rig:grow(topic, check.range(count, 1, MOST_PARTITIONS, "partitions"))
  end

  local job = setmetatable({ rig = rig, path = path, modules = {}, config = {} }, Job)
  launch(job, options)
  return job
end

---@param options? table
function Job:restart(options)
  idle_rig_of(self)
  launch(self, check.options(options, RESTART_OPTIONS))
end

---@param stream string
---@param key any
---@param value any
---@param options? table
function Job:send(stream, key, value, options)
  local rig = idle_rig_of(self)
  local source = check.find(self.sendable, stream, "input or table")
  records.append(rig, source, records.prepare(rig, source, key, value, options))
  run(self)
end

---@param stream string
---@param list table[]
function Job:send_all(stream, list)
  local rig = idle_rig_of(self)
  records.append_all(rig, check.find(self.sendable, stream, "input or table"), list)
  run(self)
end

---@param stream string
---@return table[]
function Job:output(stream)
  return (records.take(rig_of(self), check.find(self.outputs, stream, "output")))
end

---@param ms integer
function Job:advance(ms)
  local now_ms = idle_rig_of(self):now_ms()
  local target_ms = now_ms + check.range(ms, 0, math.maxinteger, "the time to advance by")
  run(self, target_ms < now_ms and math.maxinteger or target_ms)
end

---@return integer
function Job:now_ms()
  return rig_of(self):now_ms()
end

---@param job table
---@param partition any
---@return integer
local function check_task(job, partition)
  return check.range(partition, 0, job.task_count - 1, "the partition")
end

---@param name string
---@param partition? integer
---@return table
function Job:store(name, partition)
  rig_of(self)
  local store = check.find(self.stores, name, "store")
  return StoreView.new(function() return rig_of(self) end, store, check_task(self, partition or 0))
end

---@param stream string
---@param partition? integer
---@return integer?
function Job:checkpoint(stream, partition)
  local rig = rig_of(self)
  local input = check.find(self.inputs, stream, "input")
  return rig:checkpoint(input.topic, records.check_partition(input, partition or 0))
end

---@param name string
---@param labels? table<string, any>
---@return number
function Job:metric(name, labels)
  local rig = rig_of(self)
  check.type(name, "string", "the metric's name")
  check.type(labels, "table nil", "the labels")
  local wanted = {}
  for label, value in pairs(labels or {}) do
    wanted[#wanted + 1], wanted[#wanted + 2] = tostring(label), tostring(value)
  end
  local total = rig:metric(name, table.unpack(wanted))
  return math.tointeger(total) or total
end

---@param changes? table<string, string|false>
---@return true?
---@return string? reason
function Job:reload(changes)
  local rig = running_rig_of(self)
  local modules = overlay_modules(self.modules, changes)
  local reloaded, reason = rig:load(self.path, modules)
  local problem, failure
  if reloaded and rig:drains() then problem, failure = wait_while(self, rig.drains) end
  if failure then report(problem, failure) end
  if reloaded and not rig:is_running() then reloaded, reason = nil, "the job has stopped" end
  if reloaded then reloaded, reason = rig:reload() end
  if reloaded then
    self.modules = modules
    describe(self)
  end
  local latest
  latest, failure = run_quietly(self)
  report(problem or latest, failure)
  if reloaded then return true end
  return nil, reason
end

---@param partitions integer[]
function Job:assign(partitions)
  local rig = running_rig_of(self)
  check.type(partitions, "table", "the partitions")
  local kept = {}
  for _, partition in ipairs(partitions) do
    kept[check_task(self, partition)] = true
  end
  rig:assign(table.unpack(partitions))
  report(wait_while(self, function()
    for _, partition in ipairs(rig:partitions()) do
      if not kept[partition] then return rig:has_calls() end
    end
    return false
  end))
end

---@param job table
---@param action "crash"|"stop"|"end_inputs"
local function wind_down(job, action)
  local rig = idle_rig_of(job)
  if not rig:is_running() then return end
  rig[action](rig)
  report(wait_while(job, rig.has_calls))
end

function Job:crash()
  wind_down(self, "crash")
end

function Job:stop()
  wind_down(self, "stop")
end

function Job:finish()
  wind_down(self, "end_inputs")
end

---@return boolean
function Job:is_running()
  return rig_of(self):is_running()
end

---@param source string
---@return any
function Job:eval(source)
  local rig = rig_of(self)
  check.type(source, "string", "the source")
  local succeeded, result = rig:exchange("evaluate", source)
  expect(succeeded, result)
  return result
end

---@return string[]
function Job:log()
  local lines = rig_of(self):take_log()
  for index, entry in ipairs(lines) do
    lines[index] = entry.level .. ": " .. entry.message
  end
  return lines
end

---@param value any
---@return any
local function without_nulls(value)
  if value == json.null then return nil end
  if type(value) == "table" then
    for key, member in pairs(value) do
      value[key] = without_nulls(member)
    end
  end
  return value
end

---@return table
function Job:status()
  local text, ready = rig_of(self):status()
  local status = without_nulls(json.decode(text))
  status.ready = ready
  return status
end

---@param partition? integer
---@return integer?
function Job:watermark(partition)
  local status = self:status()
  if partition == nil then return status.watermark end
  check_task(self, partition)
  for _, task in ipairs(status.tasks) do
    if task.partition == partition then return task.watermark end
  end
  check.fail("the container has no task for partition %d", partition)
end

function Job:close()
  if self.rig then idle_rig_of(self):close() end
  self.rig = nil
end

Job.__close = Job.close

return Job
