// Prints the flags, feature gates, admission plugins and configuration fields of Go programs.
//
// It type-checks their source, which takes seconds where a build takes many minutes. A flag is a
// call on a FlagSet that the program's main function can reach, so hidden flags are found too.
//
// Usage: go list -deps -json PROGRAM... | extract MINOR PROGRAM...
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type listed struct {
	ImportPath, Dir  string
	GoFiles, Imports []string
	Deps             []string
	ImportMap        map[string]string
	files            []*ast.File // Only of packages that may declare a setting.
	types            *types.Package
}

type gate struct {
	Stage   string `json:"stage"`
	Default bool   `json:"default"`
	Locked  bool   `json:"locked"`
}

var (
	packages  = map[string]*listed{}
	functions = map[*types.Func]*ast.FuncDecl{}
	variables = map[types.Object]ast.Expr{}
	positions = token.NewFileSet()
	info      = &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{},
		Defs:  map[*ast.Ident]types.Object{},
		Uses:  map[*ast.Ident]types.Object{},
	}
	relevant = regexp.MustCompile(`(^|/)(p?flag|cobra|featuregate|features|etcdmain)$`)
	// These copy flags that are defined elsewhere: for the help text, and to parse them twice.
	copiers = regexp.MustCompile(`/cli/flag/sectioned\.go$|/cmd/kubelet/app/server\.go$`)
	flagSet = regexp.MustCompile(`(flag\.FlagSet|\.flagSet)$`)
	definer = regexp.MustCompile(
		`^(Bool|U?[iI]nt\d*|Float\d+|Duration|IP|IPNet|String(ToString|ToInt\d*|Array)?|\w+Slice)?(Var)?(P|PF)?$`)
)

func main() {
	minor, err := strconv.Atoi(os.Args[1])
	must(err)
	load(os.Args[2:])
	flags := map[string]map[string]string{}
	for _, program := range os.Args[2:] {
		flags[program] = flagsOf(packages[program])
	}
	gates, needs := featureGates(minor)
	must(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"flags":   flags,
		"gates":   gates,
		"needs":   needs,
		"plugins": texts(variable("k8s.io/kubernetes/pkg/kubeapiserver/options", "AllOrderedPlugins"), nil),
		"fields": map[string]any{
			"kubelet":    fields("k8s.io/kubelet/config/v1beta1", "KubeletConfiguration"),
			"kube-proxy": fields("k8s.io/kube-proxy/config/v1alpha1", "KubeProxyConfiguration"),
		},
	}))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (p *listed) Import(name string) (*types.Package, error) {
	if name == "unsafe" {
		return types.Unsafe, nil
	}
	if vendored, ok := p.ImportMap[name]; ok {
		name = vendored
	}
	return packages[name].types, nil
}

// `go list -deps` prints each package after those that it imports.
func load(programs []string) {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		p := &listed{}
		must(input.Decode(p))
		packages[p.ImportPath] = p
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, path.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			must(err)
			files = append(files, file)
		}
		whole := slices.Contains(programs, p.ImportPath) || relevant.MatchString(p.ImportPath) ||
			slices.ContainsFunc(p.Imports, relevant.MatchString)
		config := types.Config{Importer: p, IgnoreFuncBodies: !whole}
		var wanted *types.Info
		if whole {
			wanted, p.files = info, files
		}
		var err error
		p.types, err = config.Check(p.ImportPath, positions, files, wanted)
		must(err)
		for _, file := range p.files {
			ast.Inspect(file, index)
		}
	}
}

func index(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if function, ok := info.Defs[node.Name].(*types.Func); ok && node.Body != nil {
			functions[function] = node
		}
		return false
	case *ast.ValueSpec:
		for i, value := range node.Values {
			variables[info.Defs[node.Names[i]]] = value
		}
	}
	return true
}

func variable(where, name string) ast.Expr {
	if p, ok := packages[where]; ok {
		return variables[p.types.Scope().Lookup(name)]
	}
	return nil
}

func named(expression ast.Expr) types.Object {
	switch expression := expression.(type) {
	case *ast.Ident:
		return info.ObjectOf(expression)
	case *ast.SelectorExpr:
		return info.ObjectOf(expression.Sel)
	}
	return nil
}

// The strings that an expression may stand for, given those of the function's own variables.
func texts(expression ast.Expr, bound map[types.Object][]string) (found []string) {
	if value := info.Types[expression].Value; value != nil && value.Kind() == constant.String {
		return []string{constant.StringVal(value)}
	}
	switch expression := expression.(type) {
	case *ast.CompositeLit:
		for _, each := range expression.Elts {
			found = append(found, texts(each, bound)...)
		}
	case *ast.CallExpr:
		if callee := named(expression.Fun); callee != nil && callee.Name() == "Sprintf" && len(expression.Args) == 2 {
			for _, format := range texts(expression.Args[0], bound) {
				for _, each := range texts(expression.Args[1], bound) {
					found = append(found, fmt.Sprintf(format, each))
				}
			}
		}
	case *ast.Ident, *ast.SelectorExpr:
		object := named(expression)
		if values, ok := bound[object]; ok {
			return values
		}
		if field, ok := object.(*types.Var); ok && field.IsField() {
			// etcd copies its list of ignored flags into a field of the same name.
			object = field.Pkg().Scope().Lookup(field.Name())
		}
		if value, ok := variables[object]; ok && object != nil {
			return texts(value, nil)
		}
	}
	return found
}

type walk struct {
	program *listed
	seen    map[string]bool
	flags   map[string]string
}

func flagsOf(program *listed) map[string]string {
	w := walk{program, map[string]bool{}, map[string]string{}}
	w.enter(program.types.Scope().Lookup("main").(*types.Func), nil)
	return w.flags
}

func (w walk) enter(function *types.Func, arguments [][]string) {
	declaration := functions[function.Origin()]
	key := fmt.Sprint(function.FullName(), arguments)
	if declaration == nil || w.seen[key] || isFlagLibrary(function) {
		return
	}
	w.seen[key] = true
	bound := map[types.Object][]string{}
	for i, values := range arguments {
		if parameters := function.Origin().Signature().Params(); i < parameters.Len() {
			bound[parameters.At(i)] = values
		}
	}
	called := map[*ast.Ident]bool{}
	ast.Inspect(declaration.Body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.RangeStmt:
			if each := named(node.Value); each != nil {
				bound[each] = texts(node.X, bound)
			}
		case *ast.CallExpr:
			if callee, ok := named(node.Fun).(*types.Func); ok {
				if selector, ok := node.Fun.(*ast.SelectorExpr); ok {
					called[selector.Sel] = true
				} else {
					called[node.Fun.(*ast.Ident)] = true
				}
				w.call(callee, node, bound)
			}
		case *ast.Ident:
			if passed, ok := info.Uses[node].(*types.Func); ok && !called[node] {
				w.enter(passed, nil)
			}
		}
		return true
	})
}

func isFlagLibrary(function *types.Func) bool {
	return function.Pkg() != nil &&
		slices.Contains([]string{"flag", "github.com/spf13/pflag", "github.com/spf13/cobra"}, function.Pkg().Path())
}

func (w walk) call(callee *types.Func, call *ast.CallExpr, bound map[types.Object][]string) {
	var arguments [][]string
	for _, each := range call.Args {
		arguments = append(arguments, texts(each, bound))
	}
	receiver := callee.Signature().Recv()
	switch {
	case callee.Name() == "Lookup" && isFlagLibrary(callee) && (receiver == nil || callee.Pkg().Path() == "flag"):
		w.add(arguments[0], "other") // This is how a program adopts a library's global flag.
	case receiver != nil && flagSet.MatchString(receiver.Type().String()):
		w.define(callee, call, arguments)
	case receiver != nil && types.IsInterface(receiver.Type()) && strings.Contains(callee.Name(), "Flag"):
		for each := range functions {
			own := each.Signature().Recv()
			if own != nil && each.Name() == callee.Name() && slices.Contains(w.program.Deps, each.Pkg().Path()) &&
				types.Implements(own.Type(), receiver.Type().Underlying().(*types.Interface)) {
				w.enter(each, arguments)
			}
		}
	default:
		w.enter(callee, arguments)
	}
}

func (w walk) define(method *types.Func, call *ast.CallExpr, arguments [][]string) {
	parts := definer.FindStringSubmatch(method.Name())
	if parts == nil {
		return
	}
	names := arguments[0]
	if parts[3] != "" || method.Signature().Params().At(0).Type().String() != "string" {
		names = arguments[1]
	}
	// A flag that is missed here would be refused to users.
	if where := positions.Position(call.Pos()); len(names) == 0 && !copiers.MatchString(where.Filename) {
		panic(fmt.Sprint("cannot tell the name of the flag at ", where))
	}
	w.add(names, cmp.Or(strings.ToLower(parts[1]), "other"))
}

func (w walk) add(names []string, kind string) {
	for _, name := range names {
		name = strings.ReplaceAll(name, "_", "-")
		if known := w.flags[name]; known == "" || known == "other" {
			w.flags[name] = kind
		}
	}
}

// Every map from a Feature to its specifications, or to the features that it depends on.
func featureGates(minor int) (map[string]gate, map[string][]string) {
	gates, needs := map[string]gate{}, map[string][]string{}
	visit := func(node ast.Node) bool {
		literal, ok := node.(*ast.CompositeLit)
		if !ok {
			return true
		}
		table, ok := info.TypeOf(literal).Underlying().(*types.Map)
		if !ok || !strings.HasSuffix(table.Key().String(), ".Feature") {
			return true
		}
		for _, each := range literal.Elts {
			pair := each.(*ast.KeyValueExpr)
			value, ok := pair.Value.(*ast.CompositeLit)
			if !ok {
				continue
			}
			name := texts(pair.Key, nil)[0]
			specifications := value.Elts
			switch kind := table.Elem().String(); {
			case strings.HasSuffix(kind, ".Feature"):
				needs[name] = append(needs[name], texts(value, nil)...)
				continue
			case strings.HasSuffix(kind, ".FeatureSpec"):
				specifications = []ast.Expr{value}
			}
			for _, one := range specifications {
				if found, applies := specification(one.(*ast.CompositeLit), minor); applies {
					gates[name] = found
				}
			}
		}
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		for _, file := range packages[name].files {
			ast.Inspect(file, visit)
		}
	}
	return gates, needs
}

func specification(literal *ast.CompositeLit, minor int) (found gate, applies bool) {
	applies = true
	for _, each := range literal.Elts {
		pair := each.(*ast.KeyValueExpr)
		// By default a program stays compatible with the minor before its own.
		newest := map[string]int{"Version": minor, "MinCompatibilityVersion": minor - 1}
		switch key := pair.Key.(*ast.Ident).Name; key {
		case "Default":
			found.Default = constant.BoolVal(info.Types[pair.Value].Value)
		case "LockToDefault":
			found.Locked = constant.BoolVal(info.Types[pair.Value].Value)
		case "PreRelease":
			found.Stage = named(pair.Value).Name()
		case "Version", "MinCompatibilityVersion":
			arguments := pair.Value.(*ast.CallExpr).Args
			text := strings.Trim(info.Types[arguments[len(arguments)-1]].Value.String(), `"`)
			since, err := strconv.Atoi(strings.Split(strings.TrimPrefix(text, "1."), ".")[0])
			must(err)
			applies = applies && since <= newest[key]
		}
	}
	return found, applies
}

func fields(where, name string) any {
	if p, ok := packages[where]; ok {
		return shape(p.types.Scope().Lookup(name).Type())
	}
	return nil
}

// A type's name, a list of one shape, or an object of shapes in which "*" stands for any key.
func shape(of types.Type) any {
	if pointer, ok := of.(*types.Pointer); ok {
		of = pointer.Elem()
	}
	if types.NewMethodSet(types.NewPointer(of)).Lookup(nil, "UnmarshalJSON") != nil {
		if strings.HasSuffix(of.String(), "meta/v1.Duration") {
			return "duration"
		}
		return "other"
	}
	switch of := of.Underlying().(type) {
	case *types.Basic:
		return of.Name()
	case *types.Slice:
		return []any{shape(of.Elem())}
	case *types.Map:
		return map[string]any{"*": shape(of.Elem())}
	case *types.Struct:
		found := map[string]any{}
		for i := range of.NumFields() {
			field := of.Field(i)
			name, _, _ := strings.Cut(reflect.StructTag(of.Tag(i)).Get("json"), ",")
			switch {
			case name == "-" || !field.Exported():
			case name != "":
				found[name] = shape(field.Type())
			case field.Embedded():
				maps.Copy(found, shape(field.Type()).(map[string]any))
			default:
				found[field.Name()] = shape(field.Type())
			}
		}
		return found
	}
	return "other"
}
