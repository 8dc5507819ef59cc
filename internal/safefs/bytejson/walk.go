package bytejson

import (
	"encoding"
	"encoding/json"
	"reflect"
)

// mapStrings returns v with f applied to each string that JSON holds. It changes nothing that v refers to.
func mapStrings[T any](v T, f func(string) string) T {
	visit(reflect.ValueOf(&v).Elem(), f)
	return v
}

// visit applies f to the strings in v. It replaces what v refers to with a copy first.
func visit(v reflect.Value, f func(string) string) {
	if v.IsZero() || encodesItself(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(f(v.String()))
	case reflect.Pointer:
		v.Set(mapped(v.Elem(), f).Addr())
	case reflect.Interface:
		v.Set(mapped(v.Elem(), f))
	case reflect.Slice:
		elements := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(elements, v)
		v.Set(elements)
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			visit(v.Index(i), f)
		}
	case reflect.Map:
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(mapped(key, f), mapped(value, f))
		}
		v.Set(entries)
	case reflect.Struct:
		for field, value := range v.Fields() {
			promotes := field.Anonymous && field.Type.Kind() == reflect.Struct
			if (field.IsExported() || promotes) && field.Tag.Get("json") != "-" {
				visit(value, f)
			}
		}
	}
}

func mapped(v reflect.Value, f func(string) string) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	visit(copied, f)
	return copied
}

// encodesItself reports whether a type answers for its own bytes.
func encodesItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
