package render

import (
	"reflect"
	"testing"
	"time"

	"github.com/aksrotate/aksrotate/internal/rotate"
)

func TestThePublicJSONHasNoStructOfAnotherPackage(t *testing.T) {
	own := reflect.TypeFor[Document]().PkgPath()
	var walk func(path string, typ reflect.Type)
	walk = func(path string, typ reflect.Type) {
		switch kind := typ.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
			walk(path, typ.Elem())
		case kind != reflect.Struct || typ == reflect.TypeFor[time.Time]() || typ == reflect.TypeFor[rotate.SavedPlan]():
		case typ.PkgPath() != own:
			t.Errorf("%s is a %s: define its JSON in this package", path, typ)
		default:
			for field := range typ.Fields() {
				if field.IsExported() {
					walk(path+"."+field.Name, field.Type)
				}
			}
		}
	}
	walk("Document", reflect.TypeFor[Document]())
	walk("Event", reflect.TypeFor[Event]())
}
