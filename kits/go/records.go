package mqhost

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// A Record is one record of a topic. A nil Key or Value is Kafka's null.
type Record struct {
	Topic     string
	Partition int
	Offset    int64
	Timestamp time.Time
	Key       []byte
	Value     []byte
	Headers   []Header

	// From [Cluster.DecodedRecords]: the schema that wrote the part, which is then JSON. Otherwise 0.
	KeySchemaID, ValueSchemaID int
}

// A Header is one header of a record.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value_base64"`
}

func (r Record) String() string {
	return fmt.Sprintf("%s-%d@%d %q=%q", r.Topic, r.Partition, r.Offset, r.Key, r.Value)
}

// ProduceOptions are for [Cluster.Produce] and [Cluster.ProduceMany].
type ProduceOptions struct {
	Key       any       `json:"-"` // For ProduceMany, a slice with a key for each value.
	Headers   []Header  `json:"headers,omitzero"`
	Partition *int      `json:"partition,omitzero"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Schema    string    `json:"schema,omitzero"`     // A subject, whose latest schema encodes the value.
	KeySchema string    `json:"key_schema,omitzero"` // The same for the key.
	Message   string    `json:"message,omitzero"`    // A Protobuf message other than the file's first.
}

// Produce writes one record with acks=all. A string or []byte is sent as it is, nil as null, and anything
// else as JSON.
func (c *Cluster) Produce(topic string, value any, options ...ProduceOptions) Record {
	c.t.Helper()
	chosen := last(options)
	parameters := with(params{"topic": topic}, chosen)
	c.check("produce", parameters.setData("value", value, chosen.Schema))
	c.check("produce", parameters.setData("key", chosen.Key, chosen.KeySchema))
	return ask[wireRecord](c, "produce", parameters).record()
}

// ProduceMany is Produce for each value of a slice, in batches.
func (c *Cluster) ProduceMany(topic string, values any, options ...ProduceOptions) []Record {
	c.t.Helper()
	chosen := last(options)
	parameters := with(params{"topic": topic}, chosen)
	c.check("produce_many", parameters.setDataList("values", values, chosen.Schema))
	if chosen.Key != nil {
		c.check("produce_many", parameters.setDataList("keys", chosen.Key, chosen.KeySchema))
	}
	return records(ask[[]wireRecord](c, "produce_many", parameters))
}

// Records are the topic's committed records, by partition and then offset.
func (c *Cluster) Records(topic string) []Record {
	c.t.Helper()
	return records(ask[[]wireRecord](c, "records", params{"topic": topic}))
}

// DecodedRecords is Records, with JSON in place of each key and value that a registry's schema wrote.
func (c *Cluster) DecodedRecords(topic string) []Record {
	c.t.Helper()
	return records(ask[[]wireRecord](c, "records", params{"topic": topic, "decode": true}))
}

// WaitForRecords waits until the topic holds at least count committed records, and returns them all.
func (c *Cluster) WaitForRecords(ctx context.Context, topic string, count int) []Record {
	c.t.Helper()
	return records(wait[[]wireRecord](ctx, c, "wait_for_records", params{"topic": topic, "count": count}))
}

// Values are the records' values as text, for comparing.
func Values(records []Record) []string {
	values := make([]string, len(records))
	for i, record := range records {
		values[i] = string(record.Value)
	}
	return values
}

func (p params) setData(name string, data any, schema string) (err error) {
	if schema != "" {
		p[name] = data
		return nil
	}
	p[name] = nil // For null, which has no base64.
	p[name+"_base64"], err = toBytes(data)
	return err
}

func (p params) setDataList(name string, list any, schema string) (err error) {
	slice := reflect.ValueOf(list)
	if slice.Kind() != reflect.Slice || slice.Type().Elem().Kind() == reflect.Uint8 {
		return fmt.Errorf("%w: give the %s as a slice with one for each record, not as %T", ErrConfig, name, list)
	}
	each := make([]any, slice.Len())
	for i := range each {
		if each[i] = slice.Index(i).Interface(); schema == "" {
			if each[i], err = toBytes(each[i]); err != nil {
				return err
			}
		}
	}
	if schema == "" {
		name += "_base64"
	}
	p[name] = each
	return nil
}

// toBytes goes by kind, so that a type such as `type OrderID string` is text too.
func toBytes(data any) ([]byte, error) {
	switch value := reflect.ValueOf(data); {
	case data == nil || value.Kind() == reflect.Pointer && value.IsNil():
		return nil, nil
	case value.Kind() == reflect.String:
		return []byte(value.String()), nil
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8:
		return value.Bytes(), nil
	}
	return json.Marshal(data)
}

// wireRecord is a record, or one of its headers, as `mqhost consume --json` prints it.
type wireRecord struct {
	Topic         string
	Partition     int
	Offset        int64
	Timestamp     int64
	Key           json.RawMessage
	KeyBase64     []byte `json:"key_base64"`
	KeySchemaID   int    `json:"key_schema_id"`
	Value         json.RawMessage
	ValueBase64   []byte `json:"value_base64"`
	ValueSchemaID int    `json:"value_schema_id"`
	Headers       []wireRecord
}

func (w wireRecord) record() Record {
	record := Record{
		Topic:         w.Topic,
		Partition:     w.Partition,
		Offset:        w.Offset,
		Timestamp:     time.UnixMilli(w.Timestamp),
		Key:           fromWire(w.Key, w.KeyBase64, w.KeySchemaID),
		Value:         fromWire(w.Value, w.ValueBase64, w.ValueSchemaID),
		KeySchemaID:   w.KeySchemaID,
		ValueSchemaID: w.ValueSchemaID,
	}
	for _, header := range records(w.Headers) {
		record.Headers = append(record.Headers, Header{string(header.Key), header.Value})
	}
	return record
}

func fromWire(field json.RawMessage, binary []byte, schemaID int) []byte {
	if schemaID != 0 {
		return field
	}
	var text *string
	if json.Unmarshal(field, &text) != nil || text == nil {
		return binary
	}
	return []byte(*text)
}

func records(wire []wireRecord) []Record {
	converted := make([]Record, len(wire))
	for i, each := range wire {
		converted[i] = each.record()
	}
	return converted
}
