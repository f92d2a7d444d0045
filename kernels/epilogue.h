// A chain of element-wise steps fused into the end of a floating-point kernel.
//
// Options: STEPS (how many) and, for step i, STEPi (_add for do_add, and so on: the underscore keeps
// drivers whose built-ins are macros from renaming `tanh`) and OPERANDi (scalar or channel).
// The kernel defines `real` (its float vector), CHANNEL_TYPE and LOAD_CHANNEL(pointer), ends its
// parameters with EPILOGUE_PARAMETERS, and uses EPILOGUE_LOAD once and EPILOGUE_APPLY on `value`.

#define do_add(x, a, b) ((x) + (a))
#define do_divide(x, a, b) ((x) / (a))
#define do_floor(x, a, b) floor(x)
#define do_relu(x, a, b) fmax(x, 0.0f)
#define do_brelu(x, a, b) fmin(fmax(x, 0.0f), a)
#define do_lu_brelu(x, a, b) fmin(fmax(x, b), a)
#define do_lrelu(x, a, b) ((x) > 0.0f ? (x) : (a) * (x))
#define do_abs(x, a, b) fabs(x)
#define do_square(x, a, b) ((x) * (x))
#define do_sqrt(x, a, b) sqrt(x)
#define do_logistic(x, a, b) (1.0f / (1.0f + exp(-(x))))
#define do_tanh(x, a, b) ((a) * tanh((b) * (x)))
// ln(1 + e^x), arranged so that e^x cannot overflow.
#define do_srelu(x, a, b) (fmax(x, 0.0f) + log1p(exp(-fabs(x))))
#define do_elu(x, a, b) ((x) >= 0.0f ? (x) : (a) * expm1(x))
#define do_linear(x, a, b) ((a) * (x) + (b))
#define do_hard_swish(x, a, b) ((x) * clamp((x) + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f))
#define do_gelu(x, a, b) (0.5f * (x) * (1.0f + erf((x) * M_SQRT1_2_F)))
#define do_swish(x, a, b) ((x) / (1.0f + exp(-(a) * (x))))

#define EACH_0(f)
#define EACH_1(f) f(0)
#define EACH_2(f) EACH_1(f) f(1)
#define EACH_3(f) EACH_2(f) f(2)
#define EACH_4(f) EACH_3(f) f(3)
#define EACH_5(f) EACH_4(f) f(4)
#define EACH_6(f) EACH_5(f) f(5)
#define EACH_7(f) EACH_6(f) f(6)
#define EACH_8(f) EACH_7(f) f(7)

#define PARAMETERS_scalar(i) , float a##i, float b##i
#define PARAMETERS_channel(i) , global const CHANNEL_TYPE *vector##i, uint vector##i##_offset
#define ARGUMENTS_scalar(i) , a##i, b##i
#define ARGUMENTS_channel(i) , vector##i, vector##i##_offset
#define LOAD_scalar(i)
#define LOAD_channel(i) const real a##i = LOAD_CHANNEL(vector##i + vector##i##_offset);

#define STEP_PARAMETERS(i) PASTE(PARAMETERS_, OPERAND##i)(i)
#define STEP_ARGUMENTS(i) PASTE(ARGUMENTS_, OPERAND##i)(i)
#define STEP_LOAD(i) PASTE(LOAD_, OPERAND##i)(i)
#define STEP_APPLY(i) value = PASTE(do, STEP##i)(value, a##i, b##i);

#define EPILOGUE_PARAMETERS PASTE(EACH_, STEPS)(STEP_PARAMETERS)
#define EPILOGUE_ARGUMENTS PASTE(EACH_, STEPS)(STEP_ARGUMENTS)
#define EPILOGUE_LOAD PASTE(EACH_, STEPS)(STEP_LOAD)
#define EPILOGUE_APPLY PASTE(EACH_, STEPS)(STEP_APPLY)
