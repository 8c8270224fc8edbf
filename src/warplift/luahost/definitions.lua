---@meta warplift
-- For editors with the Lua language server. Keep it anywhere in the workspace.

---@alias i8 integer
---@alias i16 integer
---@alias i32 integer
---@alias i64 integer
---@alias u8 integer
---@alias u16 integer
---@alias u32 integer
---@alias u64 integer
---@alias f16 number
---@alias f32 number
---@alias f64 number

---@alias warplift.Axis 1|2|3|"x"|"y"|"z"
---@alias warplift.Scalar "i8"|"i16"|"i32"|"i64"|"u8"|"u16"|"u32"|"u64"|"f16"|"f32"|"f64"|"boolean"
---A name, a conversion such as `gpu.f32`, or an array whose elements have the type.
---@alias warplift.Type warplift.Scalar|function|table

---@class warplift.Array
---@field [integer] any
---@field totable fun(self: warplift.Array): table
---@field tobytes fun(self: warplift.Array): string Its bytes, as C lays them out.
---@field tofile fun(self: warplift.Array, file: string|file*) Writes its bytes to a path, or an open file.

---@class warplift.Launch
---@field [integer] integer Threads along each axis, unless there is a `grid`.
---@field grid? integer|integer[] Blocks along each axis.
---@field block? integer|integer[] Threads in a block.
---@field device? string
---@field checked? boolean
---@field timeout? number In seconds.
---@field sanitize? boolean Checks for races and for values that were never set.

local gpu = {}

-- Inside a kernel. Indices count from 1, and the axis is "x" unless it is given.

---The thread's index in the whole launch.
---@param axis? warplift.Axis
---@return integer
function gpu.global_id(axis) end

---How many threads the launch has.
---@param axis? warplift.Axis
---@return integer
function gpu.global_size(axis) end

---The thread's index in its block.
---@param axis? warplift.Axis
---@return integer
function gpu.thread_id(axis) end

---How many threads a block has.
---@param axis? warplift.Axis
---@return integer
function gpu.block_size(axis) end

---The block's index in the grid.
---@param axis? warplift.Axis
---@return integer
function gpu.block_id(axis) end

---How many blocks the grid has.
---@param axis? warplift.Axis
---@return integer
function gpu.grid_size(axis) end

---The thread's index in its warp, from 1 to 32.
---@return integer
function gpu.lane_id() end

---An array that the block's threads share. It starts with whatever the memory held.
---@param type warplift.Type
---@param ... integer Constant sizes.
---@return any[]
function gpu.shared(type, ...) end

---Waits for the block's other threads, and then sees what they have written.
function gpu.barrier() end

---Other threads see this one's earlier writes before its later ones.
function gpu.fence() end

---The value that another lane of the warp gives.
---@generic T: number|boolean
---@param value T
---@param lane integer
---@return T
function gpu.shuffle(value, lane) end

---The value of the lane so far below, or this lane's own if there is none.
---@generic T: number|boolean
---@param value T
---@param distance integer
---@return T
function gpu.shuffle_up(value, distance) end

---The value of the lane so far above, or this lane's own if there is none.
---@generic T: number|boolean
---@param value T
---@param distance integer
---@return T
function gpu.shuffle_down(value, distance) end

---The value of the lane whose index from 0 differs in these bits.
---@generic T: number|boolean
---@param value T
---@param bits integer
---@return T
function gpu.shuffle_xor(value, bits) end

---A bit for each lane that votes true. Lane 1 has the lowest.
---@param vote any
---@return integer
function gpu.ballot(vote) end

---Adds to `array[index]` in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value number
---@return number
function gpu.atomic_add(array, index, value) end

---Lowers `array[index]` to the value in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value number
---@return number
function gpu.atomic_min(array, index, value) end

---Raises `array[index]` to the value in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value number
---@return number
function gpu.atomic_max(array, index, value) end

---Sets `array[index]` in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value number
---@return number
function gpu.atomic_exchange(array, index, value) end

---Applies `&` to `array[index]` in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value integer
---@return integer
function gpu.atomic_and(array, index, value) end

---Applies `|` to `array[index]` in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value integer
---@return integer
function gpu.atomic_or(array, index, value) end

---Applies `~` to `array[index]` in one step, and gives what it held.
---@param array table
---@param index integer|string
---@param value integer
---@return integer
function gpu.atomic_xor(array, index, value) end

---Sets `array[index]` if it holds what is expected, and gives what it held.
---@param array table
---@param index integer|string
---@param expected number
---@param value number
---@return number
function gpu.atomic_cas(array, index, expected, value) end

---`a * b + c`, rounded once.
---@param a number
---@param b number
---@param c number
---@return number
function gpu.fma(a, b, c) end

-- Anywhere. To an integer type, an integer wraps; a float loses its fraction and is held in range.

---@param x number
---@return i8
function gpu.i8(x) end

---@param x number
---@return i16
function gpu.i16(x) end

---@param x number
---@return i32
function gpu.i32(x) end

---@param x number
---@return i64
function gpu.i64(x) end

---@param x number
---@return u8
function gpu.u8(x) end

---@param x number
---@return u16
function gpu.u16(x) end

---@param x number
---@return u32
function gpu.u32(x) end

---@param x number
---@return u64
function gpu.u64(x) end

---@param x number
---@return f16
function gpu.f16(x) end

---@param x number
---@return f32
function gpu.f32(x) end

---@param x number
---@return f64
function gpu.f64(x) end

---An array of zeros. In a kernel it is the thread's own, and its sizes are constants. In a program
---the type may be a record's, as `{ x = "f32" }`, and a table of values may stand for the sizes.
---@param type warplift.Type
---@param ... integer|table
---@return warplift.Array
function gpu.array(type, ...) end

-- In a program that `warplift lua` runs.

---Runs `kernel(...)` once in each thread, and waits for them all.
---@param kernel function
---@param threads integer|warplift.Launch
function gpu.launch(kernel, threads, ...) end

---Gives `f(values[i], ...)` for each i. Further lists are indexed too, and numbers are passed as they are.
---@param f function
---@param values table
---@return table
function gpu.map(f, values, ...) end

---Gives a grid of `f(grid[y][x], ...)`. Further grids are indexed too, and if `f` has parameters
---left it gets `y` and `x`. With two sizes in place of a grid, it gives a typed array of `f(y, x, ...)`.
---@param f function
---@param grid table
---@return table
---@overload fun(f: function, rows: integer, columns: integer, ...): warplift.Array
function gpu.map2d(f, grid, ...) end

---Combines the values in order, with an associative function that does not change them.
---@generic T
---@param f fun(a: T, b: T): T
---@param values T[]
---@param initial? T
---@return T
function gpu.reduce(f, values, initial) end

---Gives what `reduce` would for the first value, the first two, and so on.
---@generic T
---@param f fun(a: T, b: T): T
---@param values T[]
---@param initial? T
---@return T[]
function gpu.scan(f, values, initial) end

---Gives the values for which `f(values[i], ...)` is true, in order. Further lists are indexed too.
---@generic T
---@param f fun(value: T, ...): any
---@param values T[]
---@return T[]
function gpu.filter(f, values, ...) end

---Sorts the values in place, and gives them. Equal ones keep their order, and NaN goes last.
---@generic T
---@param values T[]
---@param less? fun(a: T, b: T): boolean
---@return T[]
function gpu.sort(values, less) end

---An array from the bytes of a string. With no sizes, it has one axis.
---@param type warplift.Type
---@param bytes string
---@param ... integer
---@return warplift.Array
function gpu.frombytes(type, bytes, ...) end

---An array from all the bytes at a path, or from the next ones of an open file.
---@param type warplift.Type
---@param file string|file*
---@param ... integer
---@return warplift.Array
function gpu.fromfile(type, file, ...) end

---Reads one of NumPy's .npy files.
---@param path string
---@return warplift.Array
function gpu.load(path) end

---Writes one of NumPy's .npy files, whole or not at all.
---@param path string
---@param array warplift.Array
function gpu.save(path, array) end

---Gives the device of launches, after setting it if a name is given.
---@param name? "cpu"|"opencl"|"cuda"|string
---@return string
function gpu.device(name) end

return gpu
