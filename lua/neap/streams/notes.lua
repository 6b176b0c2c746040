-- What tasks tell one another through a repartition topic: JSON in a header that scripts never see. A note is
-- alone on a record that goes to every partition, or rides on a message that needs it.
local neap = require "neap"

---@class neap.streams.Note
---@field version integer?
---@field message boolean? # the record is also a message
---@field timestamp integer? # that message's time, where a Kafka record could not hold it
---@field sender integer? # the task whose progress the remaining fields describe
---@field marks { [1]: integer, [2]: integer }[]? # the pair that starts with 0 has its highest time
---@field watermark integer? # that less the allowance for disorder, if there is one
---@field made_up boolean? # only made-up times drive those
---@field idle_ms integer? # the sender has been silent for this long
---@field sent_ms integer? # with `idle_ms`: the sender's clock
---@field reach integer? # the sender has ended, having sent all that came from this far into the inputs
---@field final boolean? # with `reach`: the stream has ended, and not only the run

local notes = { HEADER = "__neap.streams" }

-- The horizon of a run that is not bounded. A followed pipe can still end, but that says nothing about later runs.
notes.ENDLESS = math.maxinteger

local VERSION = 1

---@param note neap.streams.Note
---@return { name: string, value: string }
function notes.to_header(note)
  note.version = VERSION
  return { name = notes.HEADER, value = neap.json.encode(note) }
end

---@param node neap.streams.Node
---@param text string
---@return neap.streams.Note
function notes.parse(node, text)
  local note = neap.json.decode(text)
  if type(note) ~= "table" or note.version ~= VERSION then
    node:refuse(("its topic holds a record of format %s, and this Neap reads format %d; upgrade Neap")
      :format(type(note) == "table" and note.version, VERSION))
  end
  return note
end

---@param a integer
---@param b integer
---@return integer
function notes.add_reach(a, b)
  return a > notes.ENDLESS - b and notes.ENDLESS or a + b
end

return notes
