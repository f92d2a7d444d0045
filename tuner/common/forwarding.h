// Macros that make a function, which passes its call on, from a line of functions.def. The first parameter of N is pN.
#pragma once

#define PARAMETERS_0(none) void
#define ARGUMENTS_0
#define PARAMETERS_1(type) type p1
#define ARGUMENTS_1 p1
#define PARAMETERS_2(type, ...) type p2, PARAMETERS_1(__VA_ARGS__)
#define ARGUMENTS_2 p2, ARGUMENTS_1
#define PARAMETERS_3(type, ...) type p3, PARAMETERS_2(__VA_ARGS__)
#define ARGUMENTS_3 p3, ARGUMENTS_2
#define PARAMETERS_4(type, ...) type p4, PARAMETERS_3(__VA_ARGS__)
#define ARGUMENTS_4 p4, ARGUMENTS_3
#define PARAMETERS_5(type, ...) type p5, PARAMETERS_4(__VA_ARGS__)
#define ARGUMENTS_5 p5, ARGUMENTS_4
#define PARAMETERS_6(type, ...) type p6, PARAMETERS_5(__VA_ARGS__)
#define ARGUMENTS_6 p6, ARGUMENTS_5
#define PARAMETERS_7(type, ...) type p7, PARAMETERS_6(__VA_ARGS__)
#define ARGUMENTS_7 p7, ARGUMENTS_6
#define PARAMETERS_8(type, ...) type p8, PARAMETERS_7(__VA_ARGS__)
#define ARGUMENTS_8 p8, ARGUMENTS_7
#define PARAMETERS_9(type, ...) type p9, PARAMETERS_8(__VA_ARGS__)
#define ARGUMENTS_9 p9, ARGUMENTS_8
#define PARAMETERS_10(type, ...) type p10, PARAMETERS_9(__VA_ARGS__)
#define ARGUMENTS_10 p10, ARGUMENTS_9
#define PARAMETERS_11(type, ...) type p11, PARAMETERS_10(__VA_ARGS__)
#define ARGUMENTS_11 p11, ARGUMENTS_10
#define PARAMETERS_12(type, ...) type p12, PARAMETERS_11(__VA_ARGS__)
#define ARGUMENTS_12 p12, ARGUMENTS_11
#define PARAMETERS_13(type, ...) type p13, PARAMETERS_12(__VA_ARGS__)
#define ARGUMENTS_13 p13, ARGUMENTS_12
#define PARAMETERS_14(type, ...) type p14, PARAMETERS_13(__VA_ARGS__)
#define ARGUMENTS_14 p14, ARGUMENTS_13

#define CALL_STATUS(call) return call
#define CALL_OBJECT(call) return call
#define CALL_NOTHING(call) call
