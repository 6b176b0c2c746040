-- An answer is all that a run leaves behind, as named lists of lines. Each list has a fixed order.
local answers = {}

local function text(value)
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for name, inner in pairs(value) do fields[#fields + 1] = name .. "=" .. text(inner) end
  table.sort(fields)
  return "{" .. table.concat(fields, " ") .. "}"
end

local function add(answer, list, line)
  answer[list] = answer[list] or {}
  table.insert(answer[list], line)
end

-- Tasks take turns as they please, so an output's partition has a list for each task that sends to it.
function answers.add_record(answer, output, record)
  local headers, lines = {}, {}
  for i, header in ipairs(record.headers or {}) do
    headers[header.name], lines[i] = header.value, header.name .. "=" .. tostring(header.value)
  end
  local is_letter, is_table = output == "dead", type(record.value) == "table"
  local sender = is_letter and (headers["__neap.errors.partition"] or record.key or headers["__neap.errors.message"])
    or is_table and record.value.task or headers.task or record.key
  -- A letter that stands for no message has the clock's time.
  local timestamp = (not is_letter or headers["__neap.errors.offset"]) and record.timestamp
  add(answer, ("output %s/%d from %s"):format(output, record.partition, sender),
    ("%s: %s at %s [%s]"):format(record.key, text(record.value), timestamp, table.concat(lines, " ")))
end

function answers.add_entry(answer, store, task, key, value)
  add(answer, ("store %s/%d"):format(store, task), ("%q: %s"):format(key, text(value)))
end

local function first_of_each(lines)
  local seen, firsts = {}, {}
  for _, line in ipairs(lines) do
    if not seen[line] then seen[line], firsts[#firsts + 1] = true, line end
  end
  return firsts
end

-- Raises at the first difference. `unordered` names the outputs whose order is open.
function answers.compare(expected, actual, may_repeat, unordered)
  local names = {}
  for _, answer in ipairs { expected, actual } do
    for name in pairs(answer) do names[#names + 1] = name end
  end
  table.sort(names)
  for _, name in ipairs(first_of_each(names)) do
    local due, found = expected[name] or {}, actual[name] or {}
    if may_repeat then due, found = first_of_each(due), first_of_each(found) end
    if unordered and unordered[name:match "^output (%w+)"] then
      table.sort(due)
      table.sort(found)
    end
    for i = 1, math.max(#due, #found) do
      if due[i] ~= found[i] then
        error(("%s, line %d:\n  expected %s\n  found    %s"):format(name, i, due[i], found[i]), 0)
      end
    end
  end
end

return answers
