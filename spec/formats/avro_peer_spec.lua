-- NEAP_AVRO_SEEDS gives more schemas than CI has time for.
local neap = require "neap"
local new_codec = require("neap.core").new_codec

local SEEDS = tonumber(os.getenv "NEAP_AVRO_SEEDS" or 500)

local function peer(mode)
  local python = assert(os.getenv "NEAP_PYTHON", "run this with scripts/dev/test, which sets NEAP_PYTHON")
  return ("'%s' spec/formats/avro_peer.py %s %d"):format(python, mode, SEEDS)
end

local literals = { array = neap.json.array, decimal = neap.decimal, null = neap.json.null, hex = neap.hex.decode }

-- Tells an integer from a float, 1.5 from 1.50, and an empty array from an empty map.
local function is_same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return rawequal(a, b) and (type(a) ~= "number" or math.type(a) == math.type(b))
  end
  for key, item in pairs(a) do
    if not is_same(item, b[key]) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return getmetatable(a) == getmetatable(b)
end

local function compare(case, expected, got)
  if is_same(expected, got) then return end
  error(("seed %d: expected %s, got %s\nwriter: %s\nreader: %s")
    :format(case.seed, neap.inspect(expected), neap.inspect(got), case.writer, case.reader))
end

describe("Avro, with random schemas and values,", function()
  it("agrees with fastavro in both directions, and under evolved readers", function()
    local path, counts = os.tmpname(), { resolved = 0, refused = 0 }
    finally(function() os.remove(path) end)
    local cases <close> = assert(io.popen(peer "cases"))
    local written <close> = assert(io.open(path, "w"))
    for line in cases:lines() do
      local case = assert(load("return " .. line, "case", "t", literals))()
      local files = { ["writer.avsc"] = case.writer, ["reader.avsc"] = case.reader }
      local codec = new_codec("avro", files, "writer.avsc")
      local decoded = codec:decode(case.bytes)
      compare(case, case.value, decoded)
      local is_built, built = pcall(codec.encode, codec, case.value)
      local tie = not is_built and assert(built:match "fits both (%S+ and [^;]+)", built)
      written:write(neap.hex.encode(codec:encode(decoded)), ",", tie or neap.hex.encode(built), "\n")

      local evolved = new_codec("avro", files, "writer.avsc", nil, "reader.avsc")
      local is_read, resolved = pcall(evolved.decode, evolved, case.bytes)
      compare(case, case.resolved, (is_read or case.resolved) and resolved or nil)
      assert(is_read or evolved:incompatibility(), line)
      local outcome = is_read and "resolved" or "refused"
      counts[outcome] = counts[outcome] + 1
    end
    written:flush()
    local verdict <close> = assert(io.popen(("%s <'%s'"):format(peer "check", path)))
    assert.are.equal("checked\n", verdict:read "a")
    assert.are.equal(SEEDS * 4, counts.resolved + counts.refused)
    assert.is_true(counts.resolved > SEEDS * 3 and counts.refused > 0, neap.inspect(counts))
  end)
end)
