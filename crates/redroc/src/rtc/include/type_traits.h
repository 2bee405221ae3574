// The commonly used part of <type_traits>, for kernels, since hipRTC has no standard library.
//
// Before HIP 7, hipRTC declares a few of these in `std` itself. So they are in a namespace of their own, which
// a qualified name reaches only where `std` has nothing of that name.
#pragma once

#include "redroc/stddef.h"

namespace redroc_traits {

template <class T, T Value> struct integral_constant {
    using value_type = T;
    using type = integral_constant;
    static constexpr T value = Value;
    constexpr operator T() const { return Value; }
    constexpr T operator()() const { return Value; }
};
}

namespace std {
using namespace redroc_traits;
}

namespace redroc_traits {

// Through `std::`, so that these have the same base as hipRTC's own traits.
template <bool Value> using bool_constant = std::integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

// Choosing a type.

template <class...> using void_t = void;
template <bool Condition, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool Condition, class T = void> using enable_if_t = typename enable_if<Condition, T>::type;
template <bool Condition, class Then, class Else> struct conditional { using type = Then; };
template <class Then, class Else> struct conditional<false, Then, Else> { using type = Else; };
template <bool Condition, class Then, class Else> using conditional_t = typename conditional<Condition, Then, Else>::type;
template <class T> T&& declval() noexcept;

// Changing a type.

// Defines `name<T>::type` as `result`, and the alias `name_t<T>`.
#define REDROC_TRANSFORM(name, ...) \
    template <class T> struct name { using type = __VA_ARGS__; }; \
    template <class T> using name##_t = typename name<T>::type;

REDROC_TRANSFORM(remove_const, T)
template <class T> struct remove_const<const T> { using type = T; };
REDROC_TRANSFORM(remove_volatile, T)
template <class T> struct remove_volatile<volatile T> { using type = T; };
REDROC_TRANSFORM(remove_cv, remove_const_t<remove_volatile_t<T>>)
REDROC_TRANSFORM(remove_reference, T)
template <class T> struct remove_reference<T&> { using type = T; };
template <class T> struct remove_reference<T&&> { using type = T; };
REDROC_TRANSFORM(remove_cvref, remove_cv_t<remove_reference_t<T>>)
REDROC_TRANSFORM(remove_pointer, T)
template <class T> struct remove_pointer<T*> { using type = T; };
template <class T> struct remove_pointer<T* const> { using type = T; };
template <class T> struct remove_pointer<T* volatile> { using type = T; };
template <class T> struct remove_pointer<T* const volatile> { using type = T; };
REDROC_TRANSFORM(remove_extent, T)
template <class T> struct remove_extent<T[]> { using type = T; };
template <class T, size_t Length> struct remove_extent<T[Length]> { using type = T; };
REDROC_TRANSFORM(add_const, const T)
REDROC_TRANSFORM(add_pointer, remove_reference_t<T>*)
REDROC_TRANSFORM(underlying_type, __underlying_type(T))

// Asking about a type.

template <class T, class U> struct is_same : false_type {};
template <class T> struct is_same<T, T> : true_type {};
template <class T, class U> constexpr bool is_same_v = is_same<T, U>::value;
// Not a standard name. Whether `T`, without `const` and `volatile`, is among the candidates.
template <class T, class... Candidates> constexpr bool is_one_of = (is_same_v<remove_cv_t<T>, Candidates> || ...);

// Defines `name<T>::value` as `answer`, and the variable `name_v<T>`.
#define REDROC_PREDICATE(name, ...) \
    template <class T> struct name : bool_constant<(__VA_ARGS__)> {}; \
    template <class T> constexpr bool name##_v = name<T>::value;

REDROC_PREDICATE(is_void, is_one_of<T, void>)
REDROC_PREDICATE(is_integral, is_one_of<T, bool, char, signed char, unsigned char, wchar_t, char16_t, char32_t, short,
                                        unsigned short, int, unsigned, long, unsigned long, long long, unsigned long long>)
REDROC_PREDICATE(is_floating_point, is_one_of<T, float, double, long double>)
REDROC_PREDICATE(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
REDROC_PREDICATE(is_const, !is_same_v<T, remove_const_t<T>>)
REDROC_PREDICATE(is_volatile, !is_same_v<T, remove_volatile_t<T>>)
REDROC_PREDICATE(is_pointer, !is_same_v<T, remove_pointer_t<T>>)
REDROC_PREDICATE(is_array, !is_same_v<T, remove_extent_t<T>>)
REDROC_PREDICATE(is_reference, !is_same_v<T, remove_reference_t<T>>)
REDROC_PREDICATE(is_lvalue_reference, false)
template <class T> struct is_lvalue_reference<T&> : true_type {};
REDROC_PREDICATE(is_rvalue_reference, is_reference_v<T> && !is_lvalue_reference_v<T>)
// Only functions and references ignore `const`.
REDROC_PREDICATE(is_function, !is_const_v<const T> && !is_reference_v<T>)
REDROC_PREDICATE(is_enum, __is_enum(T))
REDROC_PREDICATE(is_class, __is_class(T))
REDROC_PREDICATE(is_union, __is_union(T))
REDROC_PREDICATE(is_empty, __is_empty(T))
REDROC_PREDICATE(is_standard_layout, __is_standard_layout(T))
REDROC_PREDICATE(is_trivially_copyable, __is_trivially_copyable(T))

template <class T> constexpr bool has_negative_values() {
    if constexpr (is_arithmetic_v<T>) return T(-1) < T(0);
    else return false;
}
REDROC_PREDICATE(is_signed, has_negative_values<T>())
REDROC_PREDICATE(is_unsigned, is_arithmetic_v<T> && !is_signed_v<T>)

template <class Base, class Derived> struct is_base_of : bool_constant<__is_base_of(Base, Derived)> {};
template <class Base, class Derived> constexpr bool is_base_of_v = is_base_of<Base, Derived>::value;
template <class From, class To> struct is_convertible : bool_constant<__is_convertible_to(From, To)> {};
template <class From, class To> constexpr bool is_convertible_v = is_convertible<From, To>::value;

// Changing a type, with the help of the predicates above.

// Arrays and functions become pointers. Any other type loses its reference and qualifiers.
REDROC_TRANSFORM(decay, conditional_t<is_array_v<remove_reference_t<T>> || is_function_v<remove_reference_t<T>>,
                                      add_pointer_t<remove_extent_t<remove_reference_t<T>>>, remove_cvref_t<T>>)

// The first candidate that is as wide as `T`, with its qualifiers. `long long` stays itself beside an equal `long`.
template <class T, class Char, class Short, class Int, class Long, class LongLong> struct same_width {
    using plain = conditional_t<is_one_of<T, long long, unsigned long long>, LongLong,
                  conditional_t<is_one_of<T, long, unsigned long>, Long,
                  conditional_t<sizeof(T) == 1, Char,
                  conditional_t<sizeof(T) == 2, Short,
                  conditional_t<sizeof(T) == 4, Int, conditional_t<sizeof(Long) == 8, Long, LongLong>>>>>>;
    using with_const = conditional_t<is_const_v<T>, const plain, plain>;
    using type = conditional_t<is_volatile_v<T>, volatile with_const, with_const>;
};
REDROC_TRANSFORM(make_signed, typename same_width<T, signed char, short, int, long, long long>::type)
REDROC_TRANSFORM(make_unsigned,
                 typename same_width<T, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>::type)

// The common type of two types is that of a conditional expression with both. More types are folded from the left.
template <class T, class... Rest> struct common_type { using type = decay_t<T>; };
template <class T, class U, class... Rest>
struct common_type<T, U, Rest...> : common_type<decltype(false ? declval<T>() : declval<U>()), Rest...> {};
template <class... Types> using common_type_t = typename common_type<Types...>::type;

#undef REDROC_TRANSFORM
#undef REDROC_PREDICATE
}
