-- neap.inspect. Plain data comes out as Lua source. No address is shown, so equal values give equal text.

local json = require("neap.native").json

local DEFAULT_DEPTH, DEEPEST = 32, 1000
-- A small table that holds one subtable many times over can stand for a text of any size.
local LONGEST = 1024 * 1024
local ARRAY = getmetatable(json.array())
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
local KEYWORDS = " and break do else elseif end false for function goto if in local nil not or repeat return then true "
  .. "until while "
local RANKS = { number = 1, string = 2, boolean = 3 }

---@param bytes string
---@return string
local function escape(bytes)
  return ESCAPES[bytes] or (bytes:gsub(".", function(byte) return ("\\x%02X"):format(byte:byte()) end))
end

---@param text string
---@return string
local function quote(text)
  local is_text = utf8.len(text) ~= nil
  local ending = #text > LONGEST and '"...' or '"'
  if #text > LONGEST then text = text:sub(1, is_text and utf8.offset(text, 0, LONGEST + 1) - 1 or LONGEST) end
  text = text:gsub(is_text and '[\0-\31"\\\127]' or '[\0-\31"\\\127-\255]', escape)
  -- Unicode's own control characters, and the noncharacters that mark a private part in the log.
  return '"' .. text:gsub("\xC2[\x80-\x9F]", escape):gsub("\xEF\xB7[\x90-\xAF]", escape) .. ending
end

---@param number number
---@return string
local function number_text(number)
  if number ~= number then return "0/0" end
  if math.abs(number) == math.huge then return number > 0 and "math.huge" or "-math.huge" end
  return json.encode(number)
end

---@param value any # no table
---@return string
local function scalar_text(value)
  local kind = type(value)
  if kind == "string" then return quote(value) end
  if kind == "number" then return number_text(value) end
  if kind == "nil" or kind == "boolean" then return tostring(value) end
  if rawequal(value, json.null) then return "neap.json.null" end
  if math.type(value) == "decimal" then return ('neap.decimal "%s"'):format(tostring(value)) end
  local metatable = kind == "userdata" and debug.getmetatable(value)
  local name = metatable and rawget(metatable, "__name")
  return name == "neap.TOMBSTONE" and name or ("<%s>"):format(type(name) == "string" and name or kind)
end

---A part that cannot be decoded is shown by its bytes.
---@param envelope neap.Envelope
---@return table
local function envelope_fields(envelope)
  local fields = { stream = envelope.stream, partition = envelope.partition, offset = envelope.offset,
                   time = envelope.time, headers = envelope.headers[1] and envelope.headers }
  for _, part in ipairs { "key", "value" } do
    local is_decoded, decoded = pcall(function() return envelope[part] end)
    if is_decoded then fields[part] = decoded else fields["raw_" .. part] = envelope["raw_" .. part] end
  end
  return fields
end

---@class neap.Inspection
---@field depth integer
---@field indent boolean
---@field room integer # bytes that may still be written
---@field ancestors table<any, true>

---@type fun(self: neap.Inspection, value: any, level: integer): string
local show

---@param self neap.Inspection
---@param items table
---@param length integer # of the list that it starts with
---@param level integer
---@return string[] entries # the others
local function show_named(self, items, length, level)
  local keys, others, entries = {}, {}, {}
  for key in next, items do
    if not (math.type(key) == "integer" and key >= 1 and key <= length) then
      table.insert(RANKS[type(key)] and keys or others, key)
    end
  end
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then return RANKS[type(a)] < RANKS[type(b)] end
    if type(a) == "boolean" then return b and not a end
    return a < b
  end)

  ---@param key any
  ---@return string
  local function show_entry(key)
    local is_name = type(key) == "string" and key:find "^[A-Za-z_][A-Za-z0-9_]*$"
      and not KEYWORDS:find(" " .. key .. " ", 1, true)
    if is_name then self.room = self.room - #key end
    return (is_name and key or "[" .. show(self, key, level) .. "]") .. " = " .. show(self, rawget(items, key), level)
  end

  for i, key in ipairs(keys) do
    if self.room < 0 then break end
    entries[i] = show_entry(key)
  end
  -- Tables and the like have no order of their own, so their entries go by their text.
  for i, key in ipairs(others) do others[i] = self.room >= 0 and show_entry(key) or nil end
  if self.room < 0 then return entries end
  table.sort(others)
  return table.move(others, 1, #others, #entries + 1, entries)
end

---@param self neap.Inspection
---@param items table
---@param level integer
---@return string
local function show_table(self, items, level)
  if next(items) == nil then return rawequal(getmetatable(items), ARRAY) and "neap.json.array {}" or "{}" end
  if level > self.depth then return "{...}" end
  local entries = {}
  while rawget(items, #entries + 1) ~= nil and self.room >= 0 do
    entries[#entries + 1] = show(self, rawget(items, #entries + 1), level + 1)
  end
  if self.room >= 0 then
    local named = show_named(self, items, #entries, level + 1)
    table.move(named, 1, #named, #entries + 1, entries)
  end
  if self.room < 0 then entries[#entries + 1] = "..." end
  if not self.indent then return "{ " .. table.concat(entries, ", ") .. " }" end
  local margin = "\n" .. ("  "):rep(level - 1)
  return "{" .. margin .. "  " .. table.concat(entries, "," .. margin .. "  ") .. "," .. margin .. "}"
end

function show(self, value, level)
  local text = self.ancestors[value] and "<cycle>" or type(value) ~= "table" and scalar_text(value)
  self.room = self.room - (self.indent and 2 * level or 0) - #(text or "{  }") - 2
  if text and text ~= "<envelope>" then return text end
  self.ancestors[value] = true
  text = text and "envelope " .. show_table(self, envelope_fields(value), level) or show_table(self, value, level)
  self.ancestors[value] = nil
  return text
end

---@param value any
---@param options? neap.InspectOptions
---@return string
return function(value, options)
  if options ~= nil and type(options) ~= "table" then
    error(("neap.inspect takes one value and a table of options, but got a %s for them"):format(type(options)), 2)
  end
  local self = { depth = DEFAULT_DEPTH, indent = false, room = LONGEST, ancestors = {} }
  for name, given in pairs(options or {}) do
    if name == "depth" and math.type(given) == "integer" and given >= 0 and given <= DEEPEST then
      self.depth = given
    elseif name == "indent" and type(given) == "boolean" then
      self.indent = given
    else
      error(("neap.inspect: the option '%s' is wrong; there are `depth`, from 0 to %d, and `indent`, true or false")
        :format(tostring(name), DEEPEST), 2)
    end
  end
  return show(self, value, 1)
end
