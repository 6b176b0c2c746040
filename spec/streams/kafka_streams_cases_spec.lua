-- Cases from Apache Kafka Streams' own tests, as data. Neap must send the same records in the same order.
local command = require "spec.support.command"
local graph = require "spec.support.graph"
local json = require("neap").json

local PATH = "../shared/data/streams-cases.json"

local function present(value)
  if value ~= json.null then return value end
end

local function known(sources, description)
  return sources[description] or error("there is no translation of " .. description)
end

local function joiner(params)
  return known({ ["left + '+' + right"] = 'function(left, right) return left .. "+" .. (right or "null") end' },
    params.joiner)
end

local function join_name(params)
  return known({ inner = "join", left = "left_join" }, params.type)
end

local function window(spec, params)
  return ('graph:input "in":window("w", neap.%s, { grace_ms = %d, emit = %s }))%s'):format(spec, params.grace_ms,
    known({ final = "nil", update = '"updates"' }, params.emit), known({
      count = ":count()",
      ["append '+' and the value to params.initial"] =
        (':aggregate(function() return %q end, function(text, value) return text .. "+" .. value end)')
          :format(params.initial),
    }, params.aggregate))
end

-- Each gives the stream or table of results.
local GRAPHS = {}

function GRAPHS.stream_join(params)
  return ('graph:input "left":%s("j", graph:input "right", %s, { before_ms = %d, after_ms = %d, grace_ms = %d })')
    :format(join_name(params), joiner(params), params.before_ms, params.after_ms, params.grace_ms)
end

-- Kafka's inner join skips a message with no value or no row. In Neap the script decides that.
function GRAPHS.table_join(params)
  assert.are.equal("inner", params.type)
  return ([[graph:input "left":filter(same):join_table(graph:input "right":to_table "t",
    function(value, row) return row and (%s)(value, row) end, { as_of = "now" })]]):format(joiner(params))
end

function GRAPHS.table_table_join(params, options)
  return ('graph:input "left":to_table "l":%s("j", graph:input "right":to_table "r", %s, %s)')
    :format(join_name(params), joiner(params), options)
end

function GRAPHS.foreign_key_join(params)
  return GRAPHS.table_table_join(params,
    known({ ["text after | in the left value"] = '{ key = function(row) return row:match "|(.*)" end }' },
      params.foreign_key))
end

function GRAPHS.time_window(params)
  if params.size_ms == params.advance_ms then return window("tumbling(" .. params.size_ms, params) end
  return window(("hopping(%d, %d"):format(params.size_ms, params.advance_ms), params)
end

-- A difference: Kafka's gap is inclusive, so it is Neap's of one more millisecond.
function GRAPHS.session_window(params)
  return window("session(" .. params.gap_ms + 1, params)
end

function GRAPHS.sliding_window(params)
  return window("sliding(" .. params.difference_ms, params)
end

-- The record that Neap must send for one of Kafka's.
local function translate(case, record)
  local value = present(record.value)
  if type(value) ~= "table" then return { key = record.key, value = value, timestamp = record.timestamp } end
  local pane = { start_ms = value.start, end_ms = value["end"], value = value.value }
  if case.params.emit == "update" then pane.final = false end
  -- A difference: a session's end includes its gap.
  if case.operator == "session_window" then pane.end_ms = pane.end_ms + case.params.gap_ms + 1 end
  -- A difference: a pane is stamped with its last millisecond.
  return { key = record.key, value = pane, timestamp = pane.end_ms - (case.operator == "sliding_window" and 0 or 1) }
end

-- Kafka has no window that starts before time 0, which is a difference, and does not repeat the last update.
local function has_counterpart(record)
  return type(record.value) ~= "table" or record.value.start_ms >= 0 and not record.value.final
end

local function check(case)
  local job = graph.start(known(GRAPHS, case.operator)(case.params) .. ':send_to "out"', {
    inputs = case.input[1].stream == "in" and '{ ["in"] = {} }' or "{ left = {}, right = {} }",
    config = { ["log.level"] = "error" },
  })
  for _, record in ipairs(case.input) do
    job:send(record.stream, present(record.key), present(record.value), { timestamp = record.timestamp })
  end

  local expected, sent = {}, {}
  for i, record in ipairs(case.expected) do expected[i] = translate(case, record) end
  for _, record in ipairs(job:output "out") do
    if has_counterpart(record) then
      local has_time = not expected[1] or expected[1].timestamp
      table.insert(sent, { key = record.key, value = record.value, timestamp = has_time and record.timestamp or nil })
    end
  end
  assert.are.same(expected, sent)
  if case.params.expected_dropped then
    assert.are.equal(case.params.expected_dropped, job:metric "neap_streams_late_messages_total")
  end
end

describe("Kafka Streams' own case", function()
  after_each(graph.clean_up)

  if not command.exists(PATH) then return pending("needs " .. PATH) end
  for _, case in ipairs(json.decode(command.read(PATH))) do
    it(case.name, function() check(case) end)
  end
end)
