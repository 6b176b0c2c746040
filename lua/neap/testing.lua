-- Runs a job inside a spec: the real run loop, over in-memory streams and a manual clock.
local Job = require "neap.testing.job"
local check = require "neap.testing.check"

local testing = {}

-- Lua cannot see what a forgotten job holds outside its own state, and would collect it too late.
local STARTS_PER_COLLECTION = 16
local starts = 0

local OPTIONS = {
  partitions = "integer table",
  config = "table",
  now_ms = "integer",
  modules = "table",
  http = "function",
  records = "table",
  run_until = "string",
}

---@param path string
---@return boolean
local function is_job(path)
  for _, candidate in ipairs { path, path .. "/job.lua" } do
    local file <close> = io.open(candidate)
    if file and not select(2, file:read(0)) then return true end
  end
  return false
end

---@param path string
---@return string # the same path, unless the job is only beside the calling spec
local function locate(path)
  if path:find "^/" or is_job(path) then return path end
  for level = check.caller_level(), math.huge do
    local frame = debug.getinfo(level, "S")
    if not frame then break end
    local folder = frame.source:match "^@(.*/)"
    if folder and is_job(folder .. path) then return folder .. path end
  end
  return path
end

---@param path? string
---@param options? table
---@return table
function testing.start(path, options)
  check.type(path, "string nil", "the job's path")
  options = check.options(options, OPTIONS)

  starts = starts + 1
  if starts % STARTS_PER_COLLECTION == 0 then collectgarbage() end
  return Job.start(locate(path or "job.lua"), options)
end

return testing
