package shop;

import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Service;

@Service
class Checkout {
    private final KafkaTemplate<String, String> kafka;

    Checkout(KafkaTemplate<String, String> kafka) {
        this.kafka = kafka;
    }

    void placeOrder(String orderId) {
        kafka.send("orders", orderId, orderId).join();
    }
}
