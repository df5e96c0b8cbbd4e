package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/sr"
)

// Takes a subject of each format through its whole life. See test_registry_clients.py.
func franzRegistry() {
	var job struct {
		URL     string
		Schemas map[string]struct{ Address, Customer, Reference, Incompatible string }
	}
	check(json.NewDecoder(os.Stdin).Decode(&job))
	client := must(sr.NewClient(sr.URLs(job.URL)))
	expect(len(must(client.SupportedTypes(background))), 3)
	expect(client.Mode(background)[0].Mode, sr.ModeReadWrite)
	expect(client.Compatibility(background)[0].Level, sr.CompatBackward)
	for name, given := range job.Schemas {
		var kind sr.SchemaType
		check(kind.UnmarshalText([]byte(name)))
		address, subject := "go/address-"+name, "go-"+name+"-value"
		inner := must(client.CreateSchema(background, address, sr.Schema{Type: kind, Schema: given.Address}))
		references := []sr.SchemaReference{{Name: given.Reference, Subject: address, Version: inner.Version}}
		schema := sr.Schema{Type: kind, Schema: given.Customer, References: references}
		created := must(client.CreateSchema(background, subject, schema))
		expect(must(client.LookupSchema(background, subject, schema)).ID, created.ID)
		expect(must(client.SchemaByVersion(background, subject, -1)).ID, created.ID)
		expect(must(client.SchemaByID(background, created.ID)).References, references)
		expect(must(client.SchemaTextByID(background, created.ID)), created.Schema.Schema)
		expect(must(client.SchemaReferences(background, address, 1))[0].Subject, subject)
		expect(len(must(client.AllSchemas(background))), 2)

		changed := sr.Schema{Type: kind, Schema: given.Incompatible}
		verdict := must(client.CheckCompatibility(sr.WithParams(background, sr.Verbose), address, -1, changed))
		expect([]bool{verdict.Is, len(verdict.Messages) > 0}, []bool{false, true})
		expect(refusal(client.CreateSchema(background, address, changed)), sr.ErrIncompatibleSchema.Code)
		expect(refusal(nil, client.Compatibility(background, address)[0].Err), 40408)
		check(client.SetCompatibility(background, sr.SetCompatibility{Level: sr.CompatNone}, address)[0].Err)
		expect(must(client.CreateSchema(background, address, changed)).Version, 2)
		check(client.ResetCompatibility(background, address)[0].Err)

		check(client.SetMode(background, sr.ModeReadOnly, subject)[0].Err)
		expect(refusal(client.DeleteSubject(background, subject, sr.SoftDelete)), 42205)
		check(client.ResetMode(background, subject)[0].Err)
		expect(refusal(client.DeleteSubject(background, address, sr.SoftDelete)), 42206)
		for _, each := range []string{subject, address} {
			must(client.DeleteSubject(background, each, sr.SoftDelete))
			must(client.DeleteSubject(background, each, sr.HardDelete))
		}
		expect(refusal(client.SubjectVersions(background, subject)), sr.ErrSubjectNotFound.Code)
		fmt.Println(name)
	}
}

func refusal(_ any, err error) int {
	var response *sr.ResponseError
	if !errors.As(err, &response) {
		panic(fmt.Sprint("expected a refusal, and got ", err))
	}
	return response.ErrorCode
}

func expect[T any](got, wanted T) {
	if fmt.Sprint(got) != fmt.Sprint(wanted) {
		panic(fmt.Sprintf("expected %v, and got %v", wanted, got))
	}
}
