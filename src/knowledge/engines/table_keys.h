#pragma once

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

// KEYS(rule, a, b) expands to `{"a", rule.a}, {"b", rule.b},` so that each key is spelt as its member is.
#define KEY(unused, object, member) {BOOST_PP_STRINGIZE(member), (object).member},
#define KEYS(object, ...) BOOST_PP_SEQ_FOR_EACH(KEY, object, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
