-- The container context: one connection to SQLite, which all of the container's tasks share.
local neap = require "neap"
local driver = require "luasql.sqlite3"

-- Waiting for a lock stalls every task in the container, so past this a task asks for a retry instead.
local LOCK_WAIT_MS = 20
local RETRY_MS = 200

---@class example.Database
---@field path string
---@field environment any
---@field connection any
local Database = {}
Database.__index = Database

---@param job neap.JobContext
---@return example.Database
function Database.create(job)
  return setmetatable({ path = job.config:get "app.database" }, Database)
end

function Database:start()
  self.environment = assert(driver.sqlite3())
  local connection, problem = self.environment:connect(self.path, LOCK_WAIT_MS)
  if not connection then error(("cannot open %s: %s"):format(self.path, problem)) end
  self.connection = connection
end

function Database:stop()
  self.connection:close()
  self.environment:close()
end

---Runs one statement.
---@param sql string
---@return any # the first column of the first row, if it gives rows
function Database:execute(sql)
  local result, problem = self.connection:execute(sql)
  if not result and problem:find "locked" then error(neap.retry(RETRY_MS, self.path .. " is locked")) end
  if not result then error(("%s: %s"):format(self.path, problem), 2) end
  if type(result) == "number" then return nil end
  local first = result:fetch()
  result:close()
  return first
end

---Runs `work` as one transaction, which is rolled back if anything raises.
---@param work function
function Database:transaction(work)
  self:execute "BEGIN IMMEDIATE"
  local committed = false
  local _ <close> = setmetatable({}, {
    __close = function()
      if not committed then self.connection:execute "ROLLBACK" end
    end,
  })
  work()
  self:execute "COMMIT"
  committed = true
end

---Any bytes as an SQL literal: text where they are text, and otherwise a blob.
---@param bytes string?
---@return string
function Database.literal(bytes)
  if bytes == nil then return "NULL" end
  if utf8.len(bytes) and not bytes:find("\0", 1, true) then return "'" .. bytes:gsub("'", "''") .. "'" end
  return "X'" .. bytes:gsub(".", function(char) return ("%02x"):format(char:byte()) end) .. "'"
end

return Database
