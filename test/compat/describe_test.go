package compat

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

const module = "github.com/kube-up/kube-up"

// describer writes an API as its callers see it: a type goes by its public name wherever it is defined, and parameters
// have no names.
type describer struct {
	names    map[*types.Named]string
	promises []string
}

// describe returns the packages' promises. Of a type's public names it uses one that was released, if there is one.
func describe(packages []*types.Package, released []string) []string {
	d := &describer{names: map[*types.Named]string{}}
	var exported []types.Object
	for _, pkg := range packages {
		d.promise("package "+pkg.Path(), pkg.Name())
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				exported = append(exported, object)
			}
		}
	}
	for _, object := range exported {
		_, isType := object.(*types.TypeName)
		named, isNamed := types.Unalias(object.Type()).(*types.Named)
		if !isType || !isNamed || !isOurs(named) {
			continue
		}
		name := publicName(object)
		if d.names[named] == "" || slices.ContainsFunc(released, func(p string) bool { return strings.HasPrefix(p, name+": ") }) {
			d.names[named] = name
		}
	}
	for _, object := range exported {
		switch name := publicName(object); object := object.(type) {
		case *types.Const:
			d.promise(name, "const "+d.spell(object.Type())+" = "+object.Val().ExactString())
		case *types.Var:
			d.promise(name, "var "+d.spell(object.Type()))
		case *types.Func:
			d.promise(name, d.spell(object.Type()))
		case *types.TypeName:
			d.describeType(name, types.Unalias(object.Type()))
		}
	}
	return d.promises
}

func isOurs(t *types.Named) bool {
	return t.Obj().Pkg() != nil && strings.HasPrefix(t.Obj().Pkg().Path(), module)
}

func publicName(object types.Object) string {
	return strings.TrimPrefix(object.Pkg().Path(), module+"/") + "." + object.Name()
}

func (d *describer) promise(subject, fact string) { d.promises = append(d.promises, subject+": "+fact) }

func (d *describer) describeType(name string, t types.Type) {
	if named, ok := t.(*types.Named); !ok || !isOurs(named) {
		d.promise(name, "type = "+d.spell(t))
		return
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		d.promise(name, "type struct")
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				d.promise(name+"."+field.Name(), "field "+d.spellField(fields, i))
			}
		}
		if types.Comparable(t) {
			d.promise(name+" ==", "allowed")
		}
	} else {
		// An interface is one promise, since a new method breaks those who implement it.
		d.promise(name, "type "+d.spell(t.Underlying()))
	}
	for receiver, of := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				d.promise("("+receiver+")."+method.Obj().Name(), d.spell(method.Type()))
			}
		}
	}
}

func (d *describer) spellField(fields *types.Struct, i int) string {
	text := d.spell(fields.Field(i).Type())
	if fields.Field(i).Embedded() {
		text += " embedded"
	}
	if tag, found := reflect.StructTag(fields.Tag(i)).Lookup("json"); found {
		text += fmt.Sprintf(" json:%q", tag)
	}
	return text
}

func (d *describer) spell(t types.Type) string {
	var parts []string
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if !isOurs(t) {
			return t.String()
		}
		if d.names[t] == "" {
			// Callers cannot name this type, and can use its fields and methods.
			d.names[t] = "unnamed." + t.Obj().Name()
			d.describeType(d.names[t], t)
		}
		return d.names[t]
	case *types.Pointer:
		return "*" + d.spell(t.Elem())
	case *types.Slice:
		return "[]" + d.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(t.Elem()))
	case *types.Map:
		return "map[" + d.spell(t.Key()) + "]" + d.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + d.spell(t.Elem())
	case *types.Signature:
		return strings.TrimSuffix("func("+d.spellList(t.Params(), t.Variadic())+") ("+d.spellList(t.Results(), false)+")", " ()")
	case *types.Struct:
		for i := range t.NumFields() {
			parts = append(parts, t.Field(i).Name()+" "+d.spellField(t, i))
		}
		return "struct{" + strings.Join(parts, "; ") + "}"
	case *types.Interface:
		for method := range t.Methods() {
			parts = append(parts, method.Name()+" "+d.spell(method.Type()))
		}
		return "interface{" + strings.Join(parts, "; ") + "}"
	case *types.Basic:
		// byte and uint8 are one type.
		return types.Typ[t.Kind()].String()
	default:
		return t.String()
	}
}

func (d *describer) spellList(list *types.Tuple, variadic bool) string {
	var parts []string
	for item := range list.Variables() {
		parts = append(parts, d.spell(item.Type()))
	}
	if variadic {
		parts[len(parts)-1] = "..." + strings.TrimPrefix(parts[len(parts)-1], "[]")
	}
	return strings.Join(parts, ", ")
}
