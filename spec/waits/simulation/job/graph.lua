-- Builds the plan's graph: a chain of operators from each input, whose functions run programs.
--
-- A value is { id, sum, program, message }. It keeps `message`, the name that the service knows it by, for as long as
-- the promise about keys applies: up to the first stateful operator.
local neap = require "neap"
local plan = require "plan"
local steps = require "steps"
local world = require "world"

local function count(accumulator, value)
  accumulator.sum = (accumulator.sum + value.sum) % 1000003
  accumulator.last = math.max(accumulator.last, value.program)
  accumulator.count = accumulator.count + (value.count or 1)
  return accumulator
end

local function nothing() return { sum = 0, last = 1, count = 0 } end

local function merge(earlier, later)
  return count(earlier, { sum = later.sum, program = later.last, count = later.count })
end

return function(graph)
  local here

  local function start(self, context)
    here = here or world.new(context)
    self.world = setmetatable({ scheduler = context.task.scheduler }, { __index = here })
  end

  local function call_for(operator, value, key)
    return { world = here, id = value.id .. ">" .. operator.label, key = key, sum = value.sum, message = value.message }
  end

  local function program_for(operator, value)
    return operator.programs[value.program % #operator.programs + 1]
  end

  local function changed(value, sum, suffix)
    return { id = value.id .. (suffix or ""), sum = sum, program = value.program, message = value.message }
  end

  -- `finish(value, sum)` gives the function's result.
  local function function_of(operator, finish)
    local function apply(value, key)
      return value and finish(value, steps.run(call_for(operator, value, key), program_for(operator, value)))
    end
    if not operator.is_object then return apply end
    return { init = start, apply = function(_, value, key) return apply(value, key) end }
  end

  local function forget_message(value) return value and { id = value.id, sum = value.sum, program = value.program } end

  local OPERATORS = {}

  function OPERATORS.map(stream, operator)
    return stream:map(function_of(operator, changed))
  end

  function OPERATORS.filter(stream, operator)
    return stream:filter(function_of(operator, function(_, sum) return sum % 5 > 0 end))
  end

  function OPERATORS.flat_map(stream, operator)
    local apply = function_of(operator, function(value, sum)
      return table.move({ changed(value, sum, "x"), changed(value, sum + 1, "y") }, 1, (sum + 1) % 3, 1, {})
    end)
    return stream:filter(function(value) return value ~= nil end):flat_map(apply)
  end

  function OPERATORS.join_table(stream, operator)
    return stream:join_table(operator.table, function(value, row, key)
      if not value then return nil end
      local call = call_for(operator, changed(value, steps.mix(value.sum, row)), key)
      return changed(value, steps.run(call, program_for(operator, value)))
    end, { key = function(value) return "row" .. (value and value.sum or 0) % 4 end })
  end

  function OPERATORS.partition_by(stream, operator)
    return stream:filter(function(value) return value ~= nil end)
      :partition_by("moved" .. operator.label, function(value) return "g" .. value.sum % operator.keys end)
      :map(function(value, key)
        value.message = ("%s/%d moved -1 %s"):format(value.id, operator.label, key)
        return value
      end)
  end

  local function total_of(name, total, key)
    return { id = ("%s:%s#%d"):format(key, name, total.count), sum = total.sum, program = total.last }
  end

  function OPERATORS.window(stream, operator)
    local options = { grace_ms = operator.grace_ms, emit = operator.emit }
    local spec = operator.shape == "hopping" and neap.hopping(2 * operator.ms, operator.ms, options)
      or neap[operator.shape](operator.ms, options)
    return stream:window("window" .. operator.label, spec):aggregate(nothing, count, merge):map(function(pane, key)
      return total_of(("%d-%d%s"):format(pane.start_ms, pane.end_ms, pane.final and "!" or ""), pane.value, key)
    end)
  end

  function OPERATORS.aggregate(stream, operator)
    local apply = function_of(operator, changed)
    return stream:map(forget_message)
      :aggregate("total" .. operator.label, nothing, function(total, value, key)
        return count(total, apply(value, key))
      end)
      :to_stream():map(function(total, key) return total_of(operator.label, total, key) end)
  end

  function OPERATORS.deduplicate(stream, operator)
    return stream:map(forget_message)
      :deduplicate("unique" .. operator.label, function(value) return value.sum % 16 end,
        { within_ms = operator.ms, grace_ms = operator.grace_ms })
  end

  function OPERATORS.process(stream, operator)
    local function run(self, call, program, emit, meta)
      call.world, call.time = self.world, meta.timestamp
      function call.send(step)
        emit { id = call.id .. "." .. step.label, sum = call.sum, program = step.label }
      end
      steps.run(call, program)
    end
    return stream:map(forget_message):process("process" .. operator.label, {
      init = start,
      apply = function(self, value, key, emit, meta)
        if value then run(self, call_for(operator, value, key), program_for(operator, value), emit, meta) end
      end,
      on_timer = operator.timer and function(self, key, emit, meta)
        local id = ("%s@%d.%d>%d"):format(key, meta.timestamp, here.task, operator.label)
        run(self, { id = id, key = key, is_timer = true }, operator.timer, emit, meta)
      end,
    }, { keeps_key = true })
  end

  local function chain(stream, operators)
    for _, operator in ipairs(operators) do
      stream = OPERATORS[operator.kind](stream, operator)
      if operator.output then
        stream:map(function(value) return value and { id = value.id, sum = value.sum, task = here.task } end)
          :send_to(operator.output)
      end
    end
    return stream
  end

  local function read(id)
    local opening = { init = start, apply = function() return true end }
    return chain(graph:input(id):filter(opening):map(function(value, key)
      return value and { id = value.id, sum = 0, program = value.program,
        message = ("%s %s %d %s"):format(value.id, id, value.offset, key or "") }
    end), plan.heads[id])
  end

  function OPERATORS.merge(stream)
    return stream:merge(read "b")
  end

  function OPERATORS.join(stream, operator)
    local apply, none = function_of(operator, changed), { id = "-", sum = 0, program = 1 }
    return stream[operator.method](stream, "join" .. operator.label, read "b", function(left, right, key)
      left, right = left or none, right or none
      return apply({ id = left.id .. "&" .. right.id, sum = left.sum + 2 * right.sum, program = left.program }, key)
    end, { before_ms = operator.ms, after_ms = operator.ms, grace_ms = operator.grace_ms })
  end

  chain(read "a", plan.chain)
end
