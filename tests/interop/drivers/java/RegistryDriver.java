import java.util.*;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.*;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.RestService;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.entities.SchemaReference;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.exceptions.RestClientException;
import org.apache.flink.avro.shaded.com.fasterxml.jackson.databind.*;

/** Confluent's REST client in each format, and its caching client in Avro. See test_registry_clients.py. */
public class RegistryDriver {
    public static void main(String[] arguments) throws Exception {
        JsonNode job = new ObjectMapper().readTree(System.in);
        var url = job.get("url").asText();
        var rest = new RestService(url);
        for (var types = job.get("schemas").fieldNames(); types.hasNext(); ) {
            var type = types.next();
            JsonNode given = job.get("schemas").get(type);
            String address = "java/address-" + type, subject = "java-" + type + "-value";
            String customer = given.get("customer").asText(), changed = given.get("incompatible").asText();
            rest.registerSchema(given.get("address").asText(), type, List.of(), address);
            var references = List.of(new SchemaReference(given.get("reference").asText(), address, 1));
            int id = rest.registerSchema(customer, type, references, subject).getId();
            expect(rest.lookUpSubjectVersion(customer, type, references, subject, false).getId(), id);
            expect(rest.getLatestVersion(subject).getSchemaType(), type);
            expect(rest.getId(id, subject).getReferences(), references);
            expect(rest.getReferencedBy(address, 1), List.of(id));
            expect(rest.testCompatibility(changed, type, List.of(), address, "latest", true).isEmpty(), false);
            expect(refusal(() -> rest.registerSchema(changed, type, List.of(), address)), 409);
            expect(refusal(() -> rest.getAllVersions("absent")), 40401);
            expect(rest.updateCompatibility("FULL", subject).getCompatibilityLevel(), "FULL");
            expect(rest.getConfig(subject).getCompatibilityLevel(), "FULL");
            System.out.println(type);
        }

        // As Connect's converter does: read a schema by its id, print it anew, and ask for its version.
        var subject = "java-AVRO-value";
        SchemaRegistryClient client = new CachedSchemaRegistryClient(url, 10);
        int id = client.getLatestSchemaMetadata(subject).getId();
        var read = (AvroSchema) client.getSchemaBySubjectAndId(subject, id);
        var inline = new AvroSchema(read.rawSchema());
        expect(client.getVersion(subject, read), 1);
        expect(client.getVersion(subject, inline), 1);
        expect(client.register(subject, inline), id);
        expect(client.getMode(), "READWRITE");
        expect(client.deleteSubject(subject), List.of(1));
        expect(client.deleteSubject(subject, true), List.of(1));
        expect(client.getAllSubjects().contains(subject), false);
    }

    static int refusal(java.util.concurrent.Callable<?> request) throws Exception {
        try {
            throw new AssertionError("expected a refusal, and got " + request.call());
        } catch (RestClientException refusal) {
            return refusal.getErrorCode();
        }
    }

    static void expect(Object got, Object wanted) {
        if (!wanted.equals(got)) throw new AssertionError("expected " + wanted + ", and got " + got);
    }
}
