package shop;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Service;

@Service
class Billing {
    private final List<String> received = new CopyOnWriteArrayList<>();
    private final CopyOnWriteArrayList<String> charged = new CopyOnWriteArrayList<>();

    /** Kafka may deliver an order twice, so this has to be safe to repeat. */
    @KafkaListener(topics = "orders")
    void charge(String orderId) {
        received.add(orderId);
        charged.addIfAbsent(orderId);
    }

    List<String> received() {
        return List.copyOf(received);
    }

    List<String> charged() {
        return List.copyOf(charged);
    }

    void clear() {
        received.clear();
        charged.clear();
    }
}
